#include "record-store.h"

#include <algorithm>
#include <cstring>
#include <new>

namespace {

constexpr size_t kChunkBytes = 64 * 1024;
// A larger record gets a chunk of its own, so that the end of a shared one wastes little.
constexpr size_t kLargestShared = kChunkBytes / 8;
constexpr size_t kMostSpares = 32;
constexpr size_t kToleratedWaste = 2 * 1024 * 1024;

char* Append(char* cursor, Span bytes) {
  if (bytes.size > 0) std::memcpy(cursor, bytes.data, bytes.size);
  return cursor + bytes.size;
}

int32_t LengthOf(Span bytes) { return bytes.data ? static_cast<int32_t>(bytes.size) : -1; }

}  // namespace

int32_t RecordStore::Add(const WireRecord& record) {
  size_t header_bytes = HeaderBytes(record), total_bytes = BytesFor(record);

  Slot slot = Allocate(total_bytes);
  char* block = reinterpret_cast<char*>(slot.record);
  std::memset(block + total_bytes - 8, 0, 8);  // The padding reaches handlers with the slab.
  *slot.record = {static_cast<double>(record.offset),
                  static_cast<double>(record.timestamp),
                  LengthOf(record.key),
                  LengthOf(record.value),
                  static_cast<int32_t>(header_bytes),
                  static_cast<int32_t>(total_bytes)};
  char* cursor = Append(Append(block + sizeof(StoredRecord), record.key), record.value);
  record.EachHeader([&](Span name, Span value) {
    int32_t sizes[] = {LengthOf(name), LengthOf(value)};
    cursor = Append(Append(Append(cursor, {reinterpret_cast<char*>(sizes), sizeof sizes}), name), value);
  });

  int32_t id = NextId();
  slots_[id] = slot;
  count_++;
  return id;
}

void RecordStore::Release(int32_t id) {
  Free(slots_[id]);
  slots_[id] = {};
  count_--;
}

void RecordStore::Compact() {
  if (chunk_bytes_ <= live_bytes_ + live_bytes_ / 2 + kToleratedWaste) return;
  for (Slot& slot : slots_) {
    if (!slot.record || slot.chunk == open_ || 4 * slot.chunk->live >= 3 * slot.chunk->capacity) continue;
    Slot moved = Allocate(slot.bytes);
    std::memcpy(moved.record, slot.record, slot.bytes);
    Free(slot);
    slot = moved;
  }
}

void RecordStore::Clear() {
  for (const Slot& slot : slots_) {
    if (slot.record) Free(slot);
  }
  if (open_) Retire(open_);
  for (Chunk* chunk : spares_) ::operator delete(chunk);
  open_ = nullptr;
  spares_.clear();
  slots_.clear();
  count_ = cursor_ = 0;
}

RecordStore::Slot RecordStore::Allocate(size_t bytes) {
  Chunk* chunk = open_;
  bool shared = bytes <= kLargestShared;
  if (!shared || !chunk || chunk->used + bytes > chunk->capacity) {
    size_t capacity = shared ? kChunkBytes : bytes;
    if (shared && !spares_.empty()) {
      chunk = spares_.back();
      spares_.pop_back();
    } else {
      chunk = static_cast<Chunk*>(::operator new(sizeof(Chunk) + capacity));
    }
    *chunk = {capacity, 0, 0};
    chunk_bytes_ += capacity;
    if (shared && open_ && open_->live == 0) Retire(open_);
    if (shared) open_ = chunk;
  }
  Slot slot{reinterpret_cast<StoredRecord*>(reinterpret_cast<char*>(chunk + 1) + chunk->used), chunk, bytes};
  chunk->used += bytes;
  chunk->live += bytes;
  live_bytes_ += bytes;
  return slot;
}

void RecordStore::Free(const Slot& slot) {
  live_bytes_ -= slot.bytes;
  slot.chunk->live -= slot.bytes;
  if (slot.chunk->live == 0 && slot.chunk != open_) Retire(slot.chunk);
}

void RecordStore::Retire(Chunk* chunk) {
  chunk_bytes_ -= chunk->capacity;
  if (chunk->capacity == kChunkBytes && spares_.size() < kMostSpares) {
    spares_.push_back(chunk);
  } else {
    ::operator delete(chunk);
  }
}

// The next free id after the last one given. A fifth is kept free, so the search is short.
int32_t RecordStore::NextId() {
  if (5 * count_ >= 4 * slots_.size()) {
    cursor_ = slots_.size();
    slots_.resize(std::max<size_t>(1024, slots_.size() + slots_.size() / 4));
  }
  for (;; cursor_++) {
    if (cursor_ >= slots_.size()) cursor_ = 0;
    if (!slots_[cursor_].record) return static_cast<int32_t>(cursor_++);
  }
}
