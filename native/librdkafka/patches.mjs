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
        struct { int whole, append_time; int32_t records_left; int64_t base_offset, from_offset, timestamp; } batch;`,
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
                rko->rko_u.fetch.batch.records_left = hdr->RecordCount;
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

  // It checks no checksum by default. When it does, it reads on in the midst of a bad batch, and it trusts the offset,
  // length and epoch, which no checksum covers. native/fetch-check.c checks each answer first, in its place.
  {
    file: 'src/rdkafka_conf.c',
    from: '"at slightly increased CPU usage.",\n     0, 1, 0},',
    to: '"at slightly increased CPU usage.",\n     0, 1, 1},',
  },
  {
    file: 'src/rdkafka_partition.h',
    from: 'int32_t rktp_fetch_msg_max_bytes;',
    to: `struct rd_kafka_fetch_check_s {
                /* Where the last sound batch ended, the offset that was seen behind it, and batches found sound. */
                int64_t boundary, behind_boundary;
                uint64_t known[4], known_count;
                /* The batch in doubt at this position, and the offsets to probe, the last one first. */
                int64_t position, first, last, probes[4];
                uint64_t fingerprint;
                int32_t probe_count, bytes, asks;
        } rktp_check;
        int32_t rktp_fetch_msg_max_bytes;`,
  },
  {
    file: 'src/rdkafka_fetcher.c',
    from: '#include "rdkafka_share_acknowledgement.h"',
    to: `#include "rdkafka_share_acknowledgement.h"
int PassProbe(rd_kafka_toppar_t *);
int64_t FetchOffset(rd_kafka_toppar_t *);
int32_t FetchBytes(const rd_kafka_toppar_t *);
rd_kafka_resp_err_t ParseChecked(rd_kafka_buf_t *, rd_kafka_buf_t *, rd_kafka_toppar_t *, rd_kafka_aborted_txns_t *,
                                 const struct rd_kafka_toppar_ver *, int64_t);`,
  },
  {
    file: 'src/rdkafka_fetcher.c',
    from: 'rd_kafka_msgset_parse(rkbuf, request, rktp, aborted_txns, tver);',
    to: 'ParseChecked(rkbuf, request, rktp, aborted_txns, tver, end_offset);',
  },
  {
    file: 'src/rdkafka_fetcher.c',
    from: `rd_kafka_buf_write_i64(rkbuf,
                                       rktp->rktp_offsets.fetch_pos.offset);`,
    to: 'rd_kafka_buf_write_i64(rkbuf, FetchOffset(rktp));',
  },
  {
    file: 'src/rdkafka_fetcher.c',
    from: 'rd_kafka_buf_write_i32(rkbuf, rktp->rktp_fetch_msg_max_bytes);',
    to: 'rd_kafka_buf_write_i32(rkbuf, FetchBytes(rktp));',
  },
  {
    file: 'src/rdkafka_fetcher.c',
    from: 'rd_kafka_fetch_pos_t err_pos;',
    to: 'rd_kafka_fetch_pos_t err_pos;\nif (PassProbe(rktp)) break;',
  },
  {
    file: 'src/rdkafka_msgset_reader.c',
    from: 'if (msetr->msetr_rkb->rkb_rk->rk_conf.check_crcs) {',
    to: 'if (msetr->msetr_rkb->rkb_rk->rk_conf.check_crcs && RD_KAFKA_IS_SHARE_CONSUMER(msetr->msetr_rkb->rkb_rk)) {',
  },

  // With the check turned off, it takes its next offset from a batch in an unknown format. It then asks for an offset
  // that the log does not have, and the reset would replay the partition.
  {
    file: 'src/rdkafka_msgset_reader.c',
    from: `msetr->msetr_rktp->rktp_offsets.fetch_pos
                                    .offset = Offset + 1;`,
    to: '',
  },

  // It uses the processor's CRC-32C instruction only on x64. The first version of arm64 may lack it, so Linux is asked.
  {
    file: 'src/crc32c.c',
    from: '#endif /* WITH_CRC32C_HW */',
    to: `#endif /* WITH_CRC32C_HW */

#ifdef __aarch64__
#ifdef __APPLE__
#define ARM_HAS_CRC 1
#else
#include <sys/auxv.h>
#define ARM_HAS_CRC (getauxval(AT_HWCAP) & HWCAP_CRC32)
#endif
static int arm_crc;

static uint32_t crc32c_arm(uint32_t crc, const unsigned char *next, size_t len) {
        uint64_t word;
        for (crc = ~crc; len >= 8; next += 8, len -= 8) {
                memcpy(&word, next, 8);
                __asm__(".arch_extension crc\\ncrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
        }
        for (; len > 0; next++, len--)
                __asm__(".arch_extension crc\\ncrc32cb %w0, %w0, %w1" : "+r"(crc) : "r"((uint32_t)*next));
        return ~crc;
}
#endif`,
  },
  {
    file: 'src/crc32c.c',
    from: 'uint32_t rd_crc32c(uint32_t crc, const void *buf, size_t len)\n{',
    to: `uint32_t rd_crc32c(uint32_t crc, const void *buf, size_t len)
{
#ifdef __aarch64__
        if (arm_crc) return crc32c_arm(crc, buf, len);
#endif`,
  },
  {
    file: 'src/crc32c.c',
    from: 'void rd_crc32c_global_init (void) {',
    to: 'void rd_crc32c_global_init (void) {\n#ifdef __aarch64__\narm_crc = ARM_HAS_CRC != 0;\n#endif',
  },

  // It fetches on behind batches that give no record, such as one that compaction has emptied, and tells nobody. At the
  // log's end that would be lag for ever. A marker of our own moves the position, and holds none of the answer's memory.
  {
    file: 'src/rdkafka_msgset_reader.c',
    from: '        err = rd_kafka_msgset_reader(msetr);\n',
    to: `        err = rd_kafka_msgset_reader(msetr);
        rd_kafka_op_t *last = rd_kafka_q_last(&msetr->msetr_rkq, RD_KAFKA_OP_FETCH, 0);
        if (msetr->msetr_next_offset > (last ? last->rko_u.fetch.rkm.rkm_offset + 1 : rktp->rktp_offsets.fetch_pos.offset)) {
                last = rd_kafka_op_new_ctrl_msg(rktp, msetr->msetr_tver->version, msetr->msetr_rkbuf,
                                                RD_KAFKA_FETCH_POS(msetr->msetr_next_offset - 1, msetr->msetr_leader_epoch));
                rd_kafka_buf_destroy(last->rko_u.fetch.rkbuf);
                last->rko_u.fetch.rkbuf = NULL;
                rd_kafka_q_enq(&msetr->msetr_rkq, last);
                msetr->msetr_msgcnt++;
        }
`,
  },
  {
    file: 'src/rdkafka_msgset_reader.c',
    from: '        if (hdr.Attributes & RD_KAFKA_MSG_ATTR_COMPRESSION_MASK) {\n                const void *compressed;',
    to: 'if (hdr.Attributes & RD_KAFKA_MSG_ATTR_COMPRESSION_MASK && payload_size > 0) {\nconst void *compressed;',
  },

  // Its guess at a zstd batch's size triples, and gives up once it has jumped past the limit. It must try the limit
  // itself, and beyond that say how large the batch is.
  {
    file: 'src/rdkafka_zstd.c',
    from: 'rd_kafka_resp_err_t rd_kafka_zstd_decompress(',
    to: `static size_t rd_kafka_zstd_unpacked_size(const char *inbuf, size_t inlen) {
        ZSTD_DCtx *context = ZSTD_createDCtx();
        ZSTD_inBuffer in = {inbuf, inlen, 0};
        ZSTD_outBuffer out = {rd_malloc(ZSTD_DStreamOutSize()), ZSTD_DStreamOutSize(), 0};
        size_t size = 0, result;
        ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax, ZSTD_WINDOWLOG_MAX);
        do {
                out.pos = 0;
                result = ZSTD_decompressStream(context, &out, &in);
                size += out.pos;
        } while (!ZSTD_isError(result) && (in.pos < in.size || out.pos == out.size));
        rd_free(out.dst);
        ZSTD_freeDCtx(context);
        return size;
}

rd_kafka_resp_err_t rd_kafka_zstd_decompress(`,
  },
  {
    file: 'src/rdkafka_zstd.c',
    from: `while (out_bufsize <=
               (unsigned long long)rkb->rkb_rk->rk_conf.recv_max_msg_size) {`,
    to: `const size_t limit = rkb->rkb_rk->rk_conf.recv_max_msg_size;
        for (size_t tried = 0; tried < limit;) {
                tried = out_bufsize = RD_MIN(RD_MAX(out_bufsize, 1), limit);`,
  },
  {
    file: 'src/rdkafka_zstd.c',
    from: 'rkb->rkb_rk->rk_conf.max_msg_size);\n\n        return RD_KAFKA_RESP_ERR__BAD_COMPRESSION;',
    to: `rkb->rkb_rk->rk_conf.max_msg_size);
        *outlenp = rd_kafka_zstd_unpacked_size(inbuf, inlen);
        return *outlenp > limit ? RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE : RD_KAFKA_RESP_ERR__BAD_COMPRESSION;`,
  },
  {
    file: 'src/rdkafka_msgset_reader.c',
    from: '        /* Enqueue error messsage:',
    to: `if (err == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE) {
                int hard = iov.iov_len > INT32_MAX;
                rd_kafka_consumer_err(&msetr->msetr_rkq, msetr->msetr_broker_id, err, msetr->msetr_tver->version, NULL, rktp, Offset,
                    "the batch at offset %" PRId64 " unpacks to %" PRIusz " bytes, and the limit is %d: %s", Offset, iov.iov_len,
                    hard ? INT32_MAX : msetr->msetr_rkb->rkb_rk->rk_conf.recv_max_msg_size,
                    hard ? "no setting raises that" : "raise KAFKA_RECEIVE_MESSAGE_MAX_BYTES (receive.message.max.bytes)");
                return err;
        }
        /* Enqueue error messsage:`,
  },
  // The other codecs have no limit, but a queued message's size has 31 bits.
  {
    file: 'src/rdkafka_msgset_reader.c',
    from: '        rd_assert(iov.iov_base);',
    to: `rd_assert(iov.iov_base);
        if (iov.iov_len > INT32_MAX) {
                rd_free(iov.iov_base);
                err = RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;
                goto err;
        }`,
  },

  // It unpacks all of an answer at once, and a megabyte can hold gigabytes. What lies behind 16 MiB is fetched again.
  // A compressed message of the old formats has a reader of its own, with a name, which must read to its end.
  {
    file: 'src/rdkafka_msgset_reader.c',
    from: '} while (!err && rd_slice_remains(&rkbuf->rkbuf_reader) > 0);',
    to: `} while (!err && rd_slice_remains(&rkbuf->rkbuf_reader) > 0 &&
                 (*msetr->msetr_srcname || !msetr->msetr_compression || msetr->msetr_msg_bytes < 16 * 1024 * 1024));`,
  },

  // It reads only the first member of a gzip stream, where the broker reads all, and it spins on one that is cut short.
  {
    file: 'src/rdgz.c',
    from: '} while (strm.avail_out == 0 && r != Z_STREAM_END);',
    to: `if (r == Z_STREAM_END && strm.avail_in > 0 && *strm.next_in == 0x1f) {
                                uLong total_out = strm.total_out;
                                r = inflateReset(&strm);
                                strm.total_out = total_out;
                        }
                } while (r == Z_OK);`,
  },

  // It refuses a record with more than 100,000 headers, which Kafka accepts. Each takes at least two bytes.
  {
    file: 'src/rdkafka_msg.c',
    from: 'unlikely(HeaderCount > 100000)',
    to: 'unlikely(HeaderCount > rkm->rkm_u.consumer.binhdrs.len / 2)',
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
