// Keylane's changes to librdkafka. Each text must occur exactly once, so a new version that has moved on stops the build.

/** @type {{ file: string, from: string, to: string }[]} */
export const PATCHES = [
  // Only the public functions are exported, and the linker drops what they do not reach, such as the unit tests.
  {
    file: 'src/rdkafka.h',
    from: '#define RD_EXPORT\n#define RD_DEPRECATED __attribute__',
    to: '#define RD_EXPORT __attribute__((visibility("default")))\n#define RD_DEPRECATED __attribute__',
  },
  { file: 'src/rdkafka.h', from: 'RD_EXPORT\nint rd_kafka_unittest(', to: 'int rd_kafka_unittest(' },
  { file: 'src/rdkafka_range_assignor.c', from: 'rd_kafka_range_assignor_unittest,', to: 'NULL,' },
  { file: 'src/rdkafka_sticky_assignor.c', from: 'rd_kafka_sticky_assignor_unittest,', to: 'NULL,' },

  // It reads an atomic by adding 0, for every record. clang makes a full fence of that, which is far slower than a load.
  ...[32, 64].map((bits) => ({
    file: 'src/rdatomic.h',
    from: `return ATOMIC_OP${bits}(fetch, add, &ra->val, 0);`,
    to: 'return __atomic_load_n(&ra->val, __ATOMIC_SEQ_CST);',
  })),

  // Behind a bad checksum it reads on in the midst of the batch, and it takes its next offset from a batch in an unknown
  // format. Either way it asks for an offset that the log does not have, and the reset would replay the partition.
  {
    file: 'src/rdkafka_msgset_reader.c',
    from: 'rd_kafka_buf_skip_to(rkbuf, crc_len);',
    to: 'rd_atomic64_add(&msetr->msetr_rkb->rkb_c.rx_err, 1);\nreturn RD_KAFKA_RESP_ERR__BAD_MSG;',
  },
  {
    file: 'src/rdkafka_msgset_reader.c',
    from: `msetr->msetr_rktp->rktp_offsets.fetch_pos
                                    .offset = Offset + 1;`,
    to: '',
  },

  // Under KIP-848, a classic group that the broker cannot convert yet is "not found". The member must keep trying, so
  // that a rolling deploy can change the protocol. Any other unexpected answer is reported, and ends no worker either.
  {
    file: 'src/rdkafka_cgrp.c',
    from: `/* FALLTHRU */
        case RD_KAFKA_RESP_ERR_INVALID_REQUEST:
        case RD_KAFKA_RESP_ERR_GROUP_MAX_SIZE_REACHED:
        case RD_KAFKA_RESP_ERR_UNSUPPORTED_ASSIGNOR:`,
    to: `actions = RD_KAFKA_ERR_ACTION_PERMANENT;
                break;
        case RD_KAFKA_RESP_ERR_INVALID_REQUEST:
        case RD_KAFKA_RESP_ERR_GROUP_MAX_SIZE_REACHED:
        case RD_KAFKA_RESP_ERR_UNSUPPORTED_ASSIGNOR:`,
  },
  {
    file: 'src/rdkafka_cgrp.c',
    from: 'actions |= RD_KAFKA_ERR_ACTION_FATAL;\n                }\n\n                break;',
    to: 'actions |= RD_KAFKA_ERR_ACTION_SPECIAL;\n                }\n\n                break;',
  },

  // The last broker to shut down can answer with topics, but no broker. The client would drop every broker that it
  // knows, the bootstrap ones too, and never connect again.
  {
    file: 'src/rdkafka_metadata.c',
    from: 'if (md->broker_cnt == 0 && md->topic_cnt == 0) {',
    to: 'if (md->broker_cnt == 0) {',
  },
  // The admin client would take that answer for a success with no result, and abort.
  {
    file: 'src/rdkafka_admin.c',
    from: `rko->rko_u.admin_request.reply_buf, errstr,
            sizeof(errstr));
        if (err) {`,
    to: `rko->rko_u.admin_request.reply_buf, errstr,
            sizeof(errstr));
        if (!err && !rko_result) {
                err = RD_KAFKA_RESP_ERR__PARTIAL;
                rd_snprintf(errstr, sizeof(errstr), "the answer is incomplete");
        }
        if (err) {`,
  },

  // When a coordinator says that it no longer is one, a client with no group of its own follows a null pointer.
  {
    file: 'src/rdkafka_request.c',
    from: `if (actions & RD_KAFKA_ERR_ACTION_REFRESH) {
                /* Re-query for coordinator */
                rd_kafka_cgrp_op(rkb->rkb_rk->rk_cgrp, NULL`,
    to: `if (actions & RD_KAFKA_ERR_ACTION_REFRESH && rk->rk_cgrp) {
                rd_kafka_cgrp_op(rk->rk_cgrp, NULL`,
  },

  // An admin request keeps asking a group's coordinator after it has moved, for as long as the client keeps asking.
  {
    file: 'src/rdkafka_coord.c',
    from: '/* Match */\n                        cce->cce_ts_used = rd_clock();',
    to: 'if (coordtype != RD_KAFKA_COORD_GROUP) cce->cce_ts_used = rd_clock();',
  },
  {
    file: 'src/rdkafka_coord.c',
    from: '        rd_kafka_broker_keep(cce->cce_rkb);\n        return cce->cce_rkb;',
    to: `        if (coordtype == RD_KAFKA_COORD_GROUP && rd_clock() - cce->cce_ts_used > 3 * 1000 * 1000) {
                rd_kafka_coord_cache_entry_destroy(cc, cce);
                return NULL;
        }
        rd_kafka_broker_keep(cce->cce_rkb);
        return cce->cce_rkb;`,
  },

  // An admin request that timed out before its coordinator was found gives up a reference that it never took, and aborts.
  {
    file: 'src/rdkafka_admin.c',
    from: `rko = rd_kafka_enq_once_del_source_return(eonce, "coordinator request");`,
    to: `rd_kafka_enq_once_add_source(eonce, "coordinator response");
        rko = rd_kafka_enq_once_del_source_return(eonce, "coordinator request");`,
  },
  {
    file: 'src/rdkafka_admin.c',
    from: `rd_kafka_enq_once_add_source(eonce, "coordinator response");

        err = rko->rko_u.admin_request.cbs->request(`,
    to: 'err = rko->rko_u.admin_request.cbs->request(',
  },
];
