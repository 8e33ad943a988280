#include "batches.h"
#include "client.h"

PartitionQueue& Client::FindQueue(Napi::Value id) {
  auto found = queues_.find(id.As<Napi::Number>());
  if (found == queues_.end()) throw Napi::RangeError::New(id.Env(), "no queue is open under this id");
  return *found->second;
}

// open(id, topic, partition, filter): gives a partition its own queue. It must come before the assign, or records land on
// the group's queue. Each of the filter's lists is a header's name, and then its values.
void Client::Open(Info info) {
  int32_t id = info[0].As<Napi::Number>();
  auto partition = std::make_unique<PartitionQueue>();
  partition->client = this;
  partition->topic = info[1].As<Napi::String>();
  partition->partition = info[2].As<Napi::Number>();
  for (uint32_t i = 0; info[3].IsArray() && i < info[3].As<Napi::Array>().Length(); i++) {
    auto texts = info[3].As<Napi::Array>().Get(i).As<Napi::Array>();
    auto& rule = partition->filter.rules.emplace_back();
    rule.name = texts.Get(0u).As<Napi::String>();
    for (uint32_t j = 1; j < texts.Length(); j++) rule.values.insert(texts.Get(j).As<Napi::String>().Utf8Value());
  }
  partition->queue.reset(
      rd_kafka_queue_get_partition(Handle(info.Env()), partition->topic.c_str(), partition->partition));
  if (!partition->queue || queues_.count(id)) throw Napi::Error::New(info.Env(), "cannot open " + partition->topic);
  rd_kafka_queue_forward(partition->queue.get(), nullptr);
  auto on_readable = [](rd_kafka_t*, void* opaque) {
    auto* self = static_cast<PartitionQueue*>(opaque);
    self->readable = true;
    self->client->any_readable_ = true;
    self->client->Wake();
  };
  rd_kafka_queue_cb_event_enable(partition->queue.get(), on_readable, partition.get());
  queues_[id] = std::move(partition);
  any_readable_ = true;
}

// Frees what the queue still holds, so pause the partition first.
void Client::Close(Info info) {
  FindQueue(info[0]).StopReading();
  rd_kafka_queue_t* queue = FindQueue(info[0]).queue.get();
  // The callback runs under the queue's lock: none is in progress once this returns.
  rd_kafka_queue_cb_event_enable(queue, nullptr, nullptr);
  while (auto* message = rd_kafka_consume_queue(queue, 0)) rd_kafka_message_destroy(message);
  queues_.erase(info[0].As<Napi::Number>());
}

// Both give each partition's outcome, which is the only place where librdkafka reports a failure.
Napi::Value Client::Pause(Info info) {
  auto list = ToPartitionList(info[0]);
  rd_kafka_pause_partitions(Handle(info.Env()), list.get());
  return FromPartitionList(info.Env(), list.get());
}

Napi::Value Client::Resume(Info info) {
  auto list = ToPartitionList(info[0]);
  rd_kafka_resume_partitions(Handle(info.Env()), list.get());
  return FromPartitionList(info.Env(), list.get());
}

// Waits for librdkafka's own main thread, never for a broker.
Napi::Value Client::Seek(Info info) {
  auto list = ToPartitionList(info[0]);
  for (auto& [id, queue] : queues_) {
    if (queue->counted_below == 0) continue;
    auto* sought = rd_kafka_topic_partition_list_find(list.get(), queue->topic.c_str(), queue->partition);
    if (sought) queue->counted_below = sought->offset;
  }
  Owned<rd_kafka_error_t, rd_kafka_error_destroy> error(rd_kafka_seek_partitions(Handle(info.Env()), list.get(), -1));
  for (int i = 0; error && i < list->cnt; i++) list->elems[i].err = rd_kafka_error_code(error.get());
  return FromPartitionList(info.Env(), list.get());
}

Napi::Value Client::Queued(Info info) {
  PartitionQueue& partition = FindQueue(info[0]);
  return Napi::Number::New(info.Env(), QueuedBytes(partition.queue.get(), partition.uncounted_bytes));
}
