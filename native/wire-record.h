// Reads a record in Kafka's format 2. The bytes come from the network, so no length is trusted.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "batches.h"

// `data` is null for Kafka's null, which is not the same as empty.
struct Span {
  const char* data = nullptr;
  size_t size = 0;
};

// After a read that does not fit, `ok` is false for good, and what it reads is empty.
class WireReader {
 public:
  WireReader(const char* data, size_t size) : at_(data), end_(data + size) {}

  bool ok() const { return ok_; }
  size_t left() const { return end_ - at_; }
  Span rest() const { return {at_, left()}; }

  // Zigzag, seven bits at a time.
  int64_t Varint() {
    if (at_ < end_ && static_cast<uint8_t>(*at_) < 0x80) {
      int64_t byte = *at_++;
      return (byte >> 1) ^ -(byte & 1);
    }
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && at_ < end_; shift += 7) {
      uint8_t byte = *at_++;
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return static_cast<int64_t>((value >> 1) ^ -(value & 1));
    }
    Fail();
    return 0;
  }

  Span Take(int64_t size) {
    if (static_cast<uint64_t>(size) > left()) return Fail();
    at_ += size;
    return {at_ - size, static_cast<size_t>(size)};
  }

  Span TakeNullable() {
    int64_t size = Varint();
    return size == -1 ? Span{} : Take(size);
  }

 private:
  Span Fail() {
    ok_ = false;
    at_ = end_;
    return {};
  }

  const char *at_, *end_;
  bool ok_ = true;
};

// It points into the fetched bytes, and lasts no longer than their message.
struct WireRecord {
  int64_t offset, timestamp;
  Span key, value;
  size_t header_count = 0;
  // Of the headers' names and values.
  size_t header_text_bytes = 0;

  // Both are false for a record that is damaged.
  bool Read(WireReader& records, const Batch& batch) {
    Span body = records.Take(records.Varint());
    WireReader reader(body.data, body.size);
    reader.Take(1);  // Its attributes, none of which has a meaning.
    int64_t since = reader.Varint();
    timestamp = batch.append_time ? batch.timestamp : Sum(batch.timestamp, since);
    offset = Sum(batch.base_offset, reader.Varint());
    key = reader.TakeNullable();
    value = reader.TakeNullable();
    return ReadHeaders(reader);
  }

  // A plugin may have changed its headers, so they are written anew into `headers`, which must outlast the record.
  bool Describe(const rd_kafka_message_t* message, std::string& headers) {
    offset = message->offset;
    timestamp = rd_kafka_message_timestamp(message, nullptr);
    key = {static_cast<const char*>(message->key), message->key ? message->key_len : 0};
    value = {static_cast<const char*>(message->payload), message->payload ? message->len : 0};
    rd_kafka_headers_t* list = nullptr;
    if (auto code = rd_kafka_message_headers(message, &list)) return code == RD_KAFKA_RESP_ERR__NOENT;
    WriteVarint(headers, rd_kafka_header_cnt(list));
    const char* name;
    const void* bytes;
    for (size_t i = 0, size; !rd_kafka_header_get_all(list, i, &name, &bytes, &size); i++) {
      WriteVarint(headers, std::strlen(name));
      WriteVarint(headers.append(name), bytes ? static_cast<int64_t>(size) : -1);
      if (bytes) headers.append(static_cast<const char*>(bytes), size);
    }
    WireReader reader(headers.data(), headers.size());
    return ReadHeaders(reader);
  }

  template <typename Visit>
  void EachHeader(Visit visit) const {
    WireReader reader(headers_.data, headers_.size);
    for (size_t i = 0; i < header_count; i++) {
      Span name = reader.Take(reader.Varint());
      visit(name, reader.TakeNullable());
    }
  }

  // Null if it has no header of that name.
  Span LastHeader(std::string_view wanted) const {
    Span found;
    EachHeader([&](Span name, Span value) {
      if (std::string_view(name.data, name.size) == wanted) found = value;
    });
    return found;
  }

 private:
  // Damaged numbers may overflow.
  static int64_t Sum(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) + b); }

  static void WriteVarint(std::string& out, int64_t number) {
    uint64_t value = (static_cast<uint64_t>(number) << 1) ^ (number >> 63);
    for (; value >= 0x80; value >>= 7) out.push_back(static_cast<char>(value | 0x80));
    out.push_back(static_cast<char>(value));
  }

  bool ReadHeaders(WireReader& reader) {
    int64_t count = reader.Varint();
    headers_ = reader.rest();
    for (; static_cast<int64_t>(header_count) < count && reader.ok(); header_count++) {
      header_text_bytes += reader.Take(reader.Varint()).size;
      header_text_bytes += reader.TakeNullable().size;
    }
    return reader.ok();
  }

  Span headers_;
};
