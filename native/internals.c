// First, because it sets the feature macros that librdkafka was built with.
#include "rd.h"

#include "internals.h"
#include "rdkafka_int.h"

void ReadTopicId(rd_kafka_topic_t* topic, int64_t* high, int64_t* low) {
  rd_kafka_topic_rdlock(topic);
  *high = topic->rkt_topic_id.most_significant_bits;
  *low = topic->rkt_topic_id.least_significant_bits;
  rd_kafka_topic_rdunlock(topic);
}

int64_t ReadableEnd(rd_kafka_t* rk, const char* topic, int32_t number) {
  rd_kafka_toppar_t* partition = rd_kafka_toppar_get2(rk, topic, number, 0, 1);
  if (!partition) return -1;
  rd_kafka_toppar_lock(partition);
  int64_t end = partition->rktp_ls_offset;
  rd_kafka_toppar_unlock(partition);
  rd_kafka_toppar_destroy(partition);
  return end;
}

static void ForgetLeaderEpoch(rd_kafka_toppar_t* partition) {
  rd_kafka_toppar_lock(partition);
  partition->rktp_leader_epoch = -1;
  rd_kafka_toppar_unlock(partition);
}

void ForgetLeaderEpochs(rd_kafka_topic_t* topic) {
  rd_kafka_topic_rdlock(topic);
  for (int i = 0; i < topic->rkt_partition_cnt; i++) ForgetLeaderEpoch(topic->rkt_p[i]);
  // Those that are wanted, but that the topic does not have at the moment.
  for (int i = 0; i < topic->rkt_desp.rl_cnt; i++) ForgetLeaderEpoch(topic->rkt_desp.rl_elems[i]);
  rd_kafka_topic_rdunlock(topic);
}

void ReadBrokerAddress(rd_kafka_t* rk, int32_t id, char* address, size_t size) {
  rd_kafka_rdlock(rk);
  rd_kafka_broker_t* broker = rd_kafka_broker_find_by_nodeid(rk, id);
  rd_kafka_rdunlock(rk);
  if (!broker) return;
  rd_kafka_broker_lock(broker);
  rd_strlcpy(address, broker->rkb_nodename, size);
  rd_kafka_broker_unlock(broker);
  rd_kafka_broker_destroy(broker);
}

void SetLingering(rd_kafka_t* rk, int lingers) {
  rd_atomic32_set(&rk->rk_flushing, !lingers);
  if (!lingers) rd_kafka_all_brokers_wakeup(rk, RD_KAFKA_BROKER_STATE_UP, "flushing");
}

void CompressFrom(rd_kafka_t* rk, size_t bytes) { __atomic_store_n(&rk->rk_compress_from_bytes, bytes, __ATOMIC_RELAXED); }

void ShareRequests(rd_kafka_t* rk, size_t bytes) { __atomic_store_n(&rk->rk_shared_request_bytes, bytes, __ATOMIC_RELAXED); }

void AllowInitAgain(rd_kafka_t* rk) {
  rd_kafka_wrlock(rk);
  if (rk->rk_eos.txn_state == RD_KAFKA_TXN_STATE_READY) rk->rk_eos.txn_state = RD_KAFKA_TXN_STATE_INIT;
  rd_kafka_wrunlock(rk);
}

int MayBeWritten(const rd_kafka_message_t* message) {
  // It is set when a record is queued for another try.
  int retried = ((const rd_kafka_msg_t*)message)->rkm_u.producer.ts_backoff != 0;
  return retried || rd_kafka_message_status(message) != RD_KAFKA_MSG_STATUS_NOT_PERSISTED ||
         message->err == RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION ||
         message->err == RD_KAFKA_RESP_ERR_KAFKA_STORAGE_ERROR || message->err == RD_KAFKA_RESP_ERR_UNKNOWN;
}
