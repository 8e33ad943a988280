#include <algorithm>
#include <cstring>

#include "batches.h"
#include "client.h"
#include "internals.h"
#include "lane-hash.h"

namespace {

using Message = Owned<rd_kafka_message_t, rd_kafka_message_destroy>;

// The columns of src/protocol/record-columns.ts.
struct Columns {
  size_t capacity = SIZE_MAX;
  int32_t *ids, *sizes, *leader_epochs;
  double *offsets, *timestamps, *hashes;

  Columns(const Napi::CallbackInfo& info, size_t first)
      : ids(Column<int32_t>(info[first])),
        sizes(Column<int32_t>(info[first + 1])),
        leader_epochs(Column<int32_t>(info[first + 2])),
        offsets(Column<double>(info[first + 3])),
        timestamps(Column<double>(info[first + 4])),
        hashes(Column<double>(info[first + 5])) {}

  template <typename T>
  T* Column(Napi::Value value) {
    auto column = value.As<Napi::TypedArrayOf<T>>();
    capacity = std::min(capacity, column.ByteLength() / sizeof(T));
    return column.Data();
  }
};

// What src/kafka/answers.ts reads. An object would cost a lookup for each name, which is most of a small dequeue.
struct Summary {
  double count, empty, queued_bytes, position, leader_epoch, log_end, filtered;
};

// Of the last value of the header, if one is named and the record has it, and otherwise of the key; -1 for neither.
double HashLane(const WireRecord& record, const std::string& header) {
  Span lane = header.empty() ? Span{} : record.LastHeader(header);
  if (!lane.data) lane = record.key;
  return lane.data ? static_cast<double>(LaneHash(lane.data, lane.size)) : -1;
}

constexpr const char* kBadLengths = "is damaged: its lengths do not add up";

// Filtered records take no room, so this is what ends a call while librdkafka keeps the queue full.
constexpr size_t kMostPassedOver = 32768;

// One call's way from a queue into the store.
struct Intake {
  RecordStore& store;
  Columns into;
  const std::string lane_header;
  const size_t max_bytes;
  PartitionQueue& source;
  const bool filters = !source.filter.rules.empty();
  size_t count = 0, bytes = 0, passed_over = 0, filtered = 0;
  std::string problem = "";

  bool HasRoom() const { return count < into.capacity && bytes < max_bytes && passed_over < kMostPassedOver; }

  [[gnu::cold, gnu::noinline]] bool Refuse(const char* what, int64_t offset, const std::string& reason) {
    problem = std::string("the ") + what + " at offset " + std::to_string(offset) + " " + reason;
    return false;
  }

  // These three are false for what cannot be read, and then `problem` says why.
  bool Add(const WireRecord& record, int32_t leader_epoch) {
    if (filters && !source.filter.Passes(record)) {
      passed_over++;
      filtered += record.offset >= source.counted_below;
      source.counted_below = std::max(source.counted_below, record.offset + (record.offset < INT64_MAX));
      return true;
    }
    size_t size = RecordStore::BytesFor(record);
    if (size > INT32_MAX) return Refuse("record", record.offset, "takes " + std::to_string(size) + " bytes, and the limit is 2 GiB");
    int32_t id = store.Add(record);
    into.ids[count] = id;
    into.sizes[count] = static_cast<int32_t>(size);
    into.leader_epochs[count] = leader_epoch;
    into.offsets[count] = static_cast<double>(record.offset);
    into.timestamps[count] = static_cast<double>(record.timestamp);
    into.hashes[count++] = HashLane(record, lane_header);
    bytes += size;
    return true;
  }

  // What there is no room for goes back to the front of the queue.
  [[gnu::flatten]] bool AddBatch(Message message, Batch batch, rd_kafka_queue_t* queue) {
    WireReader reader(static_cast<const char*>(message->payload), message->len);
    int32_t leader_epoch = rd_kafka_message_leader_epoch(message.get());
    int64_t last = -1;
    source.uncounted_bytes = 0;
    for (; reader.left() > 0 && HasRoom(); batch.records_left--) {
      WireRecord record;
      if (!record.Read(reader, batch)) return Refuse("batch", batch.base_offset, kBadLengths);
      if (record.offset < batch.from_offset) continue;
      if (!Add(record, leader_epoch)) return false;
      last = record.offset;
    }
    if (reader.left() > 0) {
      if (last >= 0) SetPosition(message.get(), last + (last < INT64_MAX));
      PutBack(queue, message.release(), reader.left(), batch.records_left);
      return true;
    }
    if (batch.records_left > 0) return Refuse("batch", batch.base_offset, "is damaged: it has fewer records than it says");
    // Compaction may have removed its last records.
    SetPosition(message.get(), message->offset + 1);
    return true;
  }

  bool AddSingle(const rd_kafka_message_t* message) {
    WireRecord record;
    std::string headers;
    if (!record.Describe(message, headers)) return Refuse("record", message->offset, kBadLengths);
    source.uncounted_bytes = record.key.size + headers.size();
    return Add(record, rd_kafka_message_leader_epoch(message));
  }
};

[[noreturn, gnu::cold]] void RefuseId(Napi::Env env, int32_t id) {
  throw Napi::RangeError::New(env, "no record has id " + std::to_string(id));
}

void ReadPosition(rd_kafka_t* rk, const PartitionQueue& source, Summary& summary) {
  PartitionList list(rd_kafka_topic_partition_list_new(1));
  auto* position = rd_kafka_topic_partition_list_add(list.get(), source.topic.c_str(), source.partition);
  rd_kafka_position(rk, list.get());
  summary.position = static_cast<double>(position->offset);
  summary.leader_epoch = rd_kafka_topic_partition_get_leader_epoch(position);
  summary.log_end = static_cast<double>(ReadableEnd(rk, source.topic.c_str(), source.partition));
}

}  // namespace

// dequeue(id, maxBytes, laneHeader, summary, ...columns): moves queued records into the store, and describes them in the
// columns. Returns their topic's id, which after an error is in an object with the error.
Napi::Value Client::Dequeue(Info info) {
  Napi::Env env = info.Env();
  rd_kafka_t* rk = Handle(env);
  PartitionQueue& source = FindQueue(info[0]);
  rd_kafka_queue_t* queue = source.queue.get();
  auto numbers = info[3].As<Napi::Float64Array>();
  if (numbers.ByteLength() < sizeof(Summary)) throw Napi::RangeError::New(env, "no room for the summary");
  Summary& summary = *reinterpret_cast<Summary*>(numbers.Data());
  Intake intake{*into_, Columns(info, 4), info[2].IsString() ? info[2].As<Napi::String>().Utf8Value() : "",
                static_cast<size_t>(info[1].As<Napi::Number>().Int64Value()), source};
  summary.queued_bytes = static_cast<double>(QueuedBytes(queue, source.uncounted_bytes));
  bool empty = false;
  auto code = RD_KAFKA_RESP_ERR_NO_ERROR;
  std::string problem;
  int64_t topic_id[2] = {0, 0};

  while (code || intake.HasRoom()) {
    Message message(rd_kafka_consume_queue(queue, 0));
    if ((empty = !message)) break;
    // librdkafka carries on behind a batch that it cannot read. Those records must not pass it.
    if (code && message->err != RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET) continue;
    if (message->err) {
      code = message->err;
      problem = rd_kafka_message_errstr(message.get());
      continue;
    }
    // Read after the records were taken: if any is of a new topic, librdkafka had the new id before it fetched that.
    ReadTopicId(message->rkt, &topic_id[0], &topic_id[1]);
    Batch batch;
    bool whole = ReadBatch(message.get(), &batch);
    if (whole ? intake.AddBatch(std::move(message), batch, queue) : intake.AddSingle(message.get())) continue;
    code = RD_KAFKA_RESP_ERR__BAD_MSG;
    problem = intake.problem;
  }

  summary.count = static_cast<double>(intake.count);
  summary.filtered = static_cast<double>(intake.filtered);
  summary.empty = empty;
  ReadPosition(rk, source, summary);
  Napi::String topic = FromTopicId(env, topic_id[0], topic_id[1]);
  if (!code) return topic;
  auto failed = Napi::Object::New(env);
  failed["topicId"] = topic;
  failed["code"] = static_cast<int>(code);
  failed["message"] = problem;
  return failed;
}

const StoredRecord* Client::FindRecord(Napi::Env env, int32_t id) const {
  const StoredRecord* record = store_.Find(id);
  if (!record) RefuseId(env, id);
  return record;
}

// pack(entries, stride): a slab of a head, the entries, then their records. The head is the count and six zeros. Each
// entry starts with a record's id, which becomes the record's position in the slab.
Napi::Value Client::Pack(Info info) {
  constexpr size_t kHeadWords = 7;
  auto given = info[0].As<Napi::Int32Array>();
  const int32_t* entries = given.Data();
  size_t stride = info[1].As<Napi::Number>().Uint32Value(), length = given.ElementLength();
  if (stride == 0 || length == 0 || length % stride) throw Napi::RangeError::New(info.Env(), "no whole entries");

  size_t position = ((kHeadWords + length) * sizeof(int32_t) + 7) & ~size_t{7}, total = position;
  for (size_t i = 0; i < length; i += stride) {
    __builtin_prefetch(FindRecord(info.Env(), entries[i]));
    total += store_.BytesOf(entries[i]);
  }

  // Unlike an ArrayBuffer, it is not filled with zeros first, so every byte must be written below.
  auto slab = Napi::Buffer<char>::New(info.Env(), total);
  char* bytes = slab.Data();
  auto* words = reinterpret_cast<int32_t*>(bytes) + kHeadWords;
  std::memset(bytes, 0, kHeadWords * sizeof(int32_t));
  std::memset(bytes + position - sizeof(int32_t), 0, sizeof(int32_t));
  std::memcpy(words, entries, length * sizeof(int32_t));
  *reinterpret_cast<int32_t*>(bytes) = static_cast<int32_t>(length / stride);
  for (size_t i = 0; i < length;) {
    // Records that were dequeued together lie together, and take one copy.
    auto* first = reinterpret_cast<const char*>(store_.Find(entries[i]));
    size_t size = 0;
    for (; i < length && reinterpret_cast<const char*>(store_.Find(entries[i])) == first + size; i += stride) {
      words[i] = static_cast<int32_t>(position + size);
      size += store_.BytesOf(entries[i]);
    }
    std::memcpy(bytes + position, first, size);
    position += size;
  }
  return slab.ArrayBuffer();
}

Napi::Value Client::SameKey(Info info) {
  const StoredRecord* a = FindRecord(info.Env(), info[0].As<Napi::Number>());
  const StoredRecord* b = FindRecord(info.Env(), info[1].As<Napi::Number>());
  return Napi::Boolean::New(info.Env(),
                            a->key_bytes >= 0 && a->key_bytes == b->key_bytes && !std::memcmp(a + 1, b + 1, a->key_bytes));
}

void Client::Release(Info info) {
  Napi::Env env = info.Env();
  auto given = info[0].As<Napi::Int32Array>();
  const int32_t* ids = given.Data();
  for (size_t i = 0, count = given.ElementLength(); i < count; i++) {
    FindRecord(env, ids[i]);
    store_.Release(ids[i]);
  }
  store_.Compact();
}
