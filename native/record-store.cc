#include "record-store.h"

#include <cstring>
#include <new>

namespace {

char* Append(char* cursor, const void* bytes, size_t size) {
  if (size > 0) std::memcpy(cursor, bytes, size);
  return cursor + size;
}

template <typename Visit>
void EachHeader(const rd_kafka_headers_t* headers, Visit visit) {
  const char* name;
  const void* value;
  size_t size;
  for (size_t i = 0; headers && !rd_kafka_header_get_all(headers, i, &name, &value, &size); i++) {
    visit(name, std::strlen(name), value, value ? size : 0);
  }
}

}  // namespace

int32_t RecordStore::Add(const rd_kafka_message_t* message, const rd_kafka_headers_t* headers) {
  size_t header_bytes = 0;
  EachHeader(headers, [&](const char*, size_t name_size, const void*, size_t size) {
    header_bytes += 2 * sizeof(int32_t) + name_size + size;
  });
  size_t key_bytes = message->key ? message->key_len : 0;
  size_t value_bytes = message->payload ? message->len : 0;
  size_t total_bytes = (sizeof(StoredRecord) + key_bytes + value_bytes + header_bytes + 7) & ~size_t{7};

  char* block = static_cast<char*>(::operator new(total_bytes));
  std::memset(block + total_bytes - 8, 0, 8);  // The padding reaches handlers with the slab.
  auto* record = new (block) StoredRecord{static_cast<double>(message->offset),
                                          static_cast<double>(rd_kafka_message_timestamp(message, nullptr)),
                                          message->key ? static_cast<int32_t>(key_bytes) : -1,
                                          message->payload ? static_cast<int32_t>(value_bytes) : -1,
                                          static_cast<int32_t>(header_bytes),
                                          static_cast<int32_t>(total_bytes)};
  char* cursor = Append(block + sizeof(StoredRecord), message->key, key_bytes);
  cursor = Append(cursor, message->payload, value_bytes);
  EachHeader(headers, [&](const char* name, size_t name_size, const void* value, size_t size) {
    int32_t sizes[] = {static_cast<int32_t>(name_size), value ? static_cast<int32_t>(size) : -1};
    cursor = Append(Append(Append(cursor, sizes, sizeof sizes), name, name_size), value, size);
  });

  if (free_ids_.empty()) {
    records_.push_back(record);
    return static_cast<int32_t>(records_.size() - 1);
  }
  int32_t id = free_ids_.back();
  free_ids_.pop_back();
  records_[id] = record;
  return id;
}

void RecordStore::Release(int32_t id) {
  ::operator delete(records_[id]);
  records_[id] = nullptr;
  free_ids_.push_back(id);
}

void RecordStore::Clear() {
  for (auto* record : records_) ::operator delete(record);
  records_.clear();
  free_ids_.clear();
}
