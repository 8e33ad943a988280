#pragma once

#include <cstdint>
#include <vector>

#include "wire-record.h"

// The start of a stored record; key, value and headers follow. src/protocol/slab.ts reads this layout.
struct StoredRecord {
  double offset;
  double timestamp;
  int32_t key_bytes;    // -1 for null
  int32_t value_bytes;  // -1 for null
  int32_t header_bytes;
  int32_t total_bytes;  // With this struct, rounded up to 8.
};

// Holds unfinished records by small, reused ids. Records that arrive together get neighbouring ids and neighbouring
// memory, because every later step walks them in that order and is bound by cache misses.
class RecordStore {
 public:
  ~RecordStore() { Clear(); }

  // What it would take here. Add() takes only one whose size fits in 31 bits.
  static size_t BytesFor(const WireRecord& record) {
    return (sizeof(StoredRecord) + record.key.size + record.value.size + HeaderBytes(record) + 7) & ~size_t{7};
  }
  int32_t Add(const WireRecord& record);
  // Null for an id that is not in use. Valid until the next Compact().
  const StoredRecord* Find(int32_t id) const {
    return static_cast<size_t>(id) < slots_.size() ? slots_[id].record : nullptr;
  }
  // Its total_bytes, without a read of the record itself.
  size_t BytesOf(int32_t id) const { return slots_[id].bytes; }
  void Release(int32_t id);
  // Moves the last records out of nearly empty chunks, so that a stuck record pins no more than itself.
  void Compact();
  void Clear();

 private:
  struct Chunk {
    size_t capacity, used, live;
  };
  struct Slot {
    StoredRecord* record = nullptr;
    Chunk* chunk = nullptr;
    size_t bytes = 0;
  };

  static size_t HeaderBytes(const WireRecord& record) {
    return 2 * sizeof(int32_t) * record.header_count + record.header_text_bytes;
  }

  Slot Allocate(size_t bytes);
  void Free(const Slot& slot);
  void Retire(Chunk* chunk);
  int32_t NextId();

  std::vector<Slot> slots_;
  size_t count_ = 0, cursor_ = 0;
  Chunk* open_ = nullptr;
  std::vector<Chunk*> spares_;
  size_t chunk_bytes_ = 0, live_bytes_ = 0;
};
