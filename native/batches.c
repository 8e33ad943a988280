// First, because it sets the feature macros that librdkafka was built with.
#include "rd.h"

#include "batches.h"
#include "rdkafka_int.h"
#include "rdkafka_offset.h"

// A message's own struct, the batch's header, and a share of the buffer that holds them.
static const size_t kMessageBytes = 600;

void QueueWholeBatches(rd_kafka_t* rk) { rk->rk_whole_batches = rd_list_empty(&rk->rk_conf.interceptors.on_consume); }

int ReadBatch(const rd_kafka_message_t* message, Batch* batch) {
  const rd_kafka_op_t* op = message->_private;
  batch->base_offset = op->rko_u.fetch.batch.base_offset;
  batch->from_offset = op->rko_u.fetch.batch.from_offset;
  batch->timestamp = op->rko_u.fetch.batch.timestamp;
  batch->append_time = op->rko_u.fetch.batch.append_time;
  batch->records_left = op->rko_u.fetch.batch.records_left;
  return op->rko_u.fetch.batch.whole;
}

void SetPosition(const rd_kafka_message_t* batch, int64_t offset) {
  rd_kafka_toppar_t* partition = ((const rd_kafka_op_t*)batch->_private)->rko_rktp;
  rd_kafka_fetch_pos_t position = RD_KAFKA_FETCH_POS(offset, rd_kafka_message_leader_epoch(batch));
  rd_kafka_update_app_pos(partition->rktp_rkt->rkt_rk, partition, position, RD_DO_LOCK);
}

void PutBack(rd_kafka_queue_t* queue, rd_kafka_message_t* batch, size_t bytes, int32_t records) {
  rd_kafka_op_t* op = batch->_private;
  rd_kafka_q_t* q = queue->rkqu_q;
  batch->payload = (char*)batch->payload + (batch->len - bytes);
  batch->len = bytes;
  op->rko_u.fetch.batch.records_left = records;
  // Its rko_len stays, because all of its memory is held until the last record has gone.
  mtx_lock(&q->rkq_lock);
  TAILQ_INSERT_HEAD(&q->rkq_q, op, rko_link);
  q->rkq_qlen++;
  q->rkq_qsize += op->rko_len;
  mtx_unlock(&q->rkq_lock);
}

size_t QueuedBytes(rd_kafka_queue_t* queue, size_t uncounted_bytes) {
  return rd_kafka_q_size(queue->rkqu_q) + (kMessageBytes + uncounted_bytes) * rd_kafka_q_len(queue->rkqu_q);
}
