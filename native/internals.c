// First, because it sets the feature macros that librdkafka was built with.
#include "rd.h"

#include <pthread.h>

#include "internals.h"
#include "rdkafka_int.h"

int MayHaveHeaders(rd_kafka_message_t* message) {
  const rd_kafka_msg_t* record = rd_kafka_message2msg(message);
  const rd_kafkap_bytes_t* encoded = &record->rkm_u.consumer.binhdrs;
  // They begin with their count, as a varint.
  return record->rkm_headers || encoded->len != 1 || *(const char*)encoded->data != 0;
}

// librdkafka does not export its lock functions. Its locks are pthread's underneath, whichever API it was built with.

void ReadTopicId(rd_kafka_topic_t* topic, int64_t* high, int64_t* low) {
  pthread_rwlock_rdlock(&topic->rkt_lock);
  *high = topic->rkt_topic_id.most_significant_bits;
  *low = topic->rkt_topic_id.least_significant_bits;
  pthread_rwlock_unlock(&topic->rkt_lock);
}

static void ForgetLeaderEpoch(rd_kafka_toppar_t* partition) {
  pthread_mutex_lock((pthread_mutex_t*)&partition->rktp_lock);
  partition->rktp_leader_epoch = -1;
  pthread_mutex_unlock((pthread_mutex_t*)&partition->rktp_lock);
}

void ForgetLeaderEpochs(rd_kafka_topic_t* topic) {
  pthread_rwlock_rdlock(&topic->rkt_lock);
  for (int i = 0; i < topic->rkt_partition_cnt; i++) ForgetLeaderEpoch(topic->rkt_p[i]);
  // Those that are wanted, but that the topic does not have at the moment.
  for (int i = 0; i < topic->rkt_desp.rl_cnt; i++) ForgetLeaderEpoch(topic->rkt_desp.rl_elems[i]);
  pthread_rwlock_unlock(&topic->rkt_lock);
}
