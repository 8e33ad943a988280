// librdkafka, as patched, can queue a fetched batch as one message, whose payload is its records as they were sent.
// These use its structs, so read them again when its version changes.
#pragma once

#include <rdkafka.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  int64_t base_offset;
  // A fetch starts at a batch's beginning, so the records below this were not asked for.
  int64_t from_offset;
  // With `append_time` it is every record's, and otherwise what theirs are counted from.
  int64_t timestamp;
  int append_time;
  // By its header, less those that have been read.
  int32_t records_left;
} Batch;

// Before the client fetches anything. A user's plugin that watches each message still gets them one by one.
void QueueWholeBatches(rd_kafka_t* rk);

// False for a message that is a single record.
int ReadBatch(const rd_kafka_message_t* message, Batch* batch);

// Taking a batch does not move the partition's position, from which it fetches again after a pause.
void SetPosition(const rd_kafka_message_t* batch, int64_t offset);

// Gives the queue the last bytes of a batch back, at its front. A pause or a seek meanwhile still drops them.
void PutBack(rd_kafka_queue_t* queue, rd_kafka_message_t* batch, size_t bytes, int32_t records);

// The memory that the queue's messages take, if each has so many bytes beside its payload.
size_t QueuedBytes(rd_kafka_queue_t* queue, size_t uncounted_bytes);

#ifdef __cplusplus
}
#endif
