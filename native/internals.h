// What librdkafka's API does not offer. These use its structs, so read them again when its version changes.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rd_kafka_topic_s;
struct rd_kafka_s;
struct rd_kafka_message_s;

// Its public way to this needs a second answer, which a client with a wrong advertised address never gets.
void ReadBrokerAddress(struct rd_kafka_s* rk, int32_t id, char* address, size_t size);

// Without these two, a recreated topic cannot be read safely.

// The id by which librdkafka fetches the topic now. Zeros until it knows one.
void ReadTopicId(struct rd_kafka_topic_s* topic, int64_t* high, int64_t* low);

// librdkafka ignores a leader whose epoch is below the last one that it saw, even when the topic is a new one.
void ForgetLeaderEpochs(struct rd_kafka_topic_s* topic);

// Where the last fetch found the log to end, as the isolation level sees it. Negative before the first.
int64_t ReadableEnd(struct rd_kafka_s* rk, const char* topic, int32_t partition);

// While it does not linger, a producer sends what it has at once. That is a flush that nobody waits for.
void SetLingering(struct rd_kafka_s* rk, int lingers);

// From now on the producer compresses only batches that have a record of this size.
void CompressFrom(struct rd_kafka_s* rk, size_t bytes);

// The batches of several partitions go in one request, while that stays within this size.
void ShareRequests(struct rd_kafka_s* rk, size_t bytes);

// Between two transactions, lets rd_kafka_init_transactions run again. It then asks for the next epoch of the same id.
void AllowInitAgain(struct rd_kafka_s* rk);

// For a record that has failed. librdkafka's own status trusts a leader that resigns or breaks, which may have appended it.
int MayBeWritten(const struct rd_kafka_message_s* message);

#ifdef __cplusplus
}
#endif
