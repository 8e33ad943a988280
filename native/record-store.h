#pragma once

#include <librdkafka/rdkafka.h>

#include <cstdint>
#include <vector>

// The start of a stored record; key, value and headers follow. src/protocol/slab.ts reads this layout.
struct StoredRecord {
  double offset;
  double timestamp;
  int32_t key_bytes;    // -1 for null
  int32_t value_bytes;  // -1 for null
  int32_t header_bytes;
  int32_t total_bytes;  // With this struct, rounded up to 8.
};

// Holds unfinished records by small, reused ids. Each has its own allocation, so that one stuck record pins
// neither its neighbours nor the fetch response that it came in.
class RecordStore {
 public:
  ~RecordStore() { Clear(); }

  int32_t Add(const rd_kafka_message_t* message, const rd_kafka_headers_t* headers);
  // Null for an id that is not in use.
  const StoredRecord* Find(int32_t id) const {
    return static_cast<size_t>(id) < records_.size() ? records_[id] : nullptr;
  }
  void Release(int32_t id);
  void Clear();

 private:
  std::vector<StoredRecord*> records_;
  std::vector<int32_t> free_ids_;
};
