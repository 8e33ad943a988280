#include <algorithm>
#include <cstring>

#include "client.h"
#include "internals.h"
#include "lane-hash.h"

namespace {

constexpr size_t kMostPerCall = 256;

// The columns of src/protocol/record-columns.ts.
struct Columns {
  size_t capacity = SIZE_MAX;
  int32_t *ids, *sizes, *leader_epochs;
  double *offsets, *timestamps, *hashes;

  explicit Columns(Napi::Object columns)
      : ids(Column<int32_t>(columns, "ids")),
        sizes(Column<int32_t>(columns, "sizes")),
        leader_epochs(Column<int32_t>(columns, "leaderEpochs")),
        offsets(Column<double>(columns, "offsets")),
        timestamps(Column<double>(columns, "timestamps")),
        hashes(Column<double>(columns, "hashes")) {}

  template <typename T>
  T* Column(Napi::Object columns, const char* name) {
    auto column = columns.Get(name).As<Napi::TypedArrayOf<T>>();
    capacity = std::min(capacity, column.ByteLength() / sizeof(T));
    return column.Data();
  }
};

// Of the last value of the header, if one is named and the record has it, and otherwise of the key; -1 for neither.
double HashLane(const rd_kafka_message_t* message, const rd_kafka_headers_t* headers, const std::string& header) {
  const void* bytes = nullptr;
  size_t length = 0;
  if (header.empty() || !headers || rd_kafka_header_get_last(headers, header.c_str(), &bytes, &length) || !bytes) {
    bytes = message->key;
    length = message->key_len;
  }
  return bytes ? static_cast<double>(LaneHash(bytes, length)) : -1;
}

void AddPosition(rd_kafka_t* rk, const PartitionQueue& source, Napi::Object result) {
  PartitionList list(rd_kafka_topic_partition_list_new(1));
  auto* position = rd_kafka_topic_partition_list_add(list.get(), source.topic.c_str(), source.partition);
  rd_kafka_position(rk, list.get());
  int64_t low = -1, high = -1;
  rd_kafka_get_watermark_offsets(rk, source.topic.c_str(), source.partition, &low, &high);
  result["position"] = static_cast<double>(position->offset);
  result["leaderEpoch"] = rd_kafka_topic_partition_get_leader_epoch(position);
  result["logEnd"] = static_cast<double>(high);
}

}  // namespace

// dequeue(id, maxBytes, columns, laneHeader?): moves queued records into the store, and describes them in the columns.
Napi::Value Client::Dequeue(Info info) {
  rd_kafka_t* rk = Handle(info.Env());
  PartitionQueue& source = FindQueue(info[0]);
  size_t max_bytes = info[1].As<Napi::Number>().Int64Value();
  Columns into(info[2].As<Napi::Object>());
  const std::string lane_header = info[3].IsString() ? info[3].As<Napi::String>().Utf8Value() : "";
  const size_t capacity = into.capacity;
  auto result = Napi::Object::New(info.Env());
  size_t count = 0, bytes = 0;
  bool empty = false, failed = false;
  int64_t topic_id[2] = {0, 0};

  while (!empty && !failed && count < capacity && bytes < max_bytes) {
    // A record cannot be put back, so ask only for as many as are likely to fit.
    size_t fitting = source.typical_bytes ? (max_bytes - bytes) / source.typical_bytes : 1;
    size_t wanted = std::clamp<size_t>(fitting, 1, std::min(kMostPerCall, capacity - count));
    rd_kafka_message_t* messages[kMostPerCall];
    size_t taken = std::max<ssize_t>(0, rd_kafka_consume_batch_queue(source.queue.get(), 0, messages, wanted));
    size_t bytes_before = bytes;
    empty = taken < wanted;
    // Read after the records were taken: if any is of a new topic, librdkafka had the new id before it fetched that.
    if (taken > 0 && messages[0]->rkt && !messages[0]->err) ReadTopicId(messages[0]->rkt, &topic_id[0], &topic_id[1]);

    for (size_t i = 0; i < taken; i++) {
      Owned<rd_kafka_message_t, rd_kafka_message_destroy> message(messages[i]);
      // librdkafka carries on behind a batch that it cannot read. Those records must not pass it.
      if (failed && message->err != RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET) continue;
      rd_kafka_headers_t* headers = nullptr;
      auto code = message->err;
      if (!code && MayHaveHeaders(message.get())) code = rd_kafka_message_headers(message.get(), &headers);
      if (message->err || (code && code != RD_KAFKA_RESP_ERR__NOENT)) {
        failed = true;
        result["code"] = static_cast<int>(code);
        result["message"] = message->err ? rd_kafka_message_errstr(message.get()) : "unreadable record headers";
        continue;
      }
      int32_t id = into_->Add(message.get(), headers);
      const StoredRecord* record = into_->Find(id);
      into.ids[count] = id;
      into.sizes[count] = record->total_bytes;
      into.leader_epochs[count] = rd_kafka_message_leader_epoch(message.get());
      into.offsets[count] = record->offset;
      into.timestamps[count] = record->timestamp;
      into.hashes[count++] = HashLane(message.get(), headers, lane_header);
      bytes += record->total_bytes;
    }
    if (bytes > bytes_before) source.typical_bytes = (bytes - bytes_before) / taken;
  }

  result["count"] = static_cast<double>(count);
  result["empty"] = empty;
  result["topicId"] = FromTopicId(info.Env(), topic_id[0], topic_id[1]);
  AddPosition(rk, source, result);
  return result;
}

const StoredRecord* Client::FindRecord(Napi::Env env, int32_t id) const {
  const StoredRecord* record = store_.Find(id);
  if (!record) throw Napi::RangeError::New(env, "no record has id " + std::to_string(id));
  return record;
}

// pack(entries, stride): a slab of [count, 0], the entries, then their records. Each entry starts with a record's
// id, which becomes the record's position in the slab.
Napi::Value Client::Pack(Info info) {
  auto entries = info[0].As<Napi::Int32Array>();
  size_t stride = info[1].As<Napi::Number>().Uint32Value(), length = entries.ElementLength();
  if (stride == 0 || length == 0 || length % stride) throw Napi::RangeError::New(info.Env(), "no whole entries");

  size_t position = (8 + length * sizeof(int32_t) + 7) & ~size_t{7}, total = position;
  for (size_t i = 0; i < length; i += stride) {
    // Records have left the cache since they were stored, so they are asked for now and read in the next pass.
    __builtin_prefetch(FindRecord(info.Env(), entries[i]));
    total += store_.BytesOf(entries[i]);
  }

  auto slab = Napi::ArrayBuffer::New(info.Env(), total);
  auto* bytes = static_cast<char*>(slab.Data());
  auto* words = reinterpret_cast<int32_t*>(bytes);
  words[0] = static_cast<int32_t>(length / stride);
  std::memcpy(words + 2, entries.Data(), length * sizeof(int32_t));
  for (size_t i = 0; i < length; i += stride) {
    size_t size = store_.BytesOf(entries[i]);
    words[2 + i] = static_cast<int32_t>(position);
    std::memcpy(bytes + position, store_.Find(entries[i]), size);
    position += size;
  }
  return slab;
}

Napi::Value Client::SameKey(Info info) {
  const StoredRecord* a = FindRecord(info.Env(), info[0].As<Napi::Number>());
  const StoredRecord* b = FindRecord(info.Env(), info[1].As<Napi::Number>());
  return Napi::Boolean::New(info.Env(),
                            a->key_bytes >= 0 && a->key_bytes == b->key_bytes && !std::memcmp(a + 1, b + 1, a->key_bytes));
}

void Client::Release(Info info) {
  auto ids = info[0].As<Napi::Int32Array>();
  for (size_t i = 0, count = ids.ElementLength(); i < count; i++) {
    FindRecord(info.Env(), ids[i]);
    store_.Release(ids[i]);
  }
  store_.Compact();
}
