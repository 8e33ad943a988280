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

  // A batch is queued whole for a client that asks for it, where each record would cost an allocation, two locks and five
  // atomic counts. native/batches.c is the other half.
  {
    file: 'src/rdkafka_int.h',
    from: 'rd_kafka_conf_t rk_conf;',
    to: 'rd_kafka_conf_t rk_conf;\nint rk_whole_batches;',
  },
  {
    file: 'src/rdkafka_op.h',
    from: 'rd_kafka_msg_t rkm;\n                        int evidx;',
    to: `rd_kafka_msg_t rkm;
        int evidx;
        struct { int whole, append_time; int64_t base_offset, from_offset, timestamp; } batch;`,
  },
  {
    file: 'src/rdkafka_msgset_reader.c',
    from: '        while (rd_kafka_buf_read_remain(msetr->msetr_rkbuf)) {',
    to: `const struct msgset_v2_hdr *hdr = msetr->msetr_v2_hdr;
        size_t size = rd_kafka_buf_read_remain(rkbuf);
        if (msetr->msetr_rkb->rkb_rk->rk_whole_batches && size > 0 && !(hdr->Attributes & RD_KAFKA_MSGSET_V2_ATTR_CONTROL)) {
                const void *records;
                rd_kafka_msg_t *rkm;
                rd_kafka_buf_read_ptr(rkbuf, &records, size);
                rd_kafka_op_t *rko = rd_kafka_op_new_fetch_msg(
                    &rkm, rktp, msetr->msetr_tver->version, rkbuf,
                    RD_KAFKA_FETCH_POS(hdr->BaseOffset + hdr->LastOffsetDelta, msetr->msetr_leader_epoch), 0, NULL, size, records);
                rko->rko_u.fetch.batch.whole = 1;
                rko->rko_u.fetch.batch.append_time = !!(hdr->Attributes & RD_KAFKA_MSG_ATTR_LOG_APPEND_TIME);
                rko->rko_u.fetch.batch.base_offset = hdr->BaseOffset;
                rko->rko_u.fetch.batch.from_offset = rktp->rktp_offsets.fetch_pos.offset;
                rko->rko_u.fetch.batch.timestamp = rko->rko_u.fetch.batch.append_time ? hdr->MaxTimestamp : hdr->BaseTimestamp;
                rd_kafka_q_enq(&msetr->msetr_rkq, rko);
                msetr->msetr_msgcnt += RD_MAX(1, hdr->RecordCount);
                msetr->msetr_msg_bytes += size;
        }
        while (rd_kafka_buf_read_remain(msetr->msetr_rkbuf)) {`,
  },
  {
    file: 'src/rdkafka_op.c',
    from: 'if (unlikely(rko->rko_type != RD_KAFKA_OP_FETCH || rko->rko_err))',
    to: 'if (rko->rko_type != RD_KAFKA_OP_FETCH || rko->rko_err || rko->rko_u.fetch.batch.whole)',
  },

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

  // Kafka stores a commit of offset -1, and its tools count no lag from that. Keylane's helper groups rely on it.
  {
    file: 'src/rdkafka_admin.c',
    from: 'alter_grpoffsets[0]->partitions->elems[i].offset < 0',
    to: 'alter_grpoffsets[0]->partitions->elems[i].offset < -1',
  },
  {
    file: 'src/rdkafka_request.c',
    from: 'if (skip_invalid_offsets)',
    to: 'if (skip_invalid_offsets && !(rktpar->offset == -1 && rktpar->metadata_size > 0))',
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
