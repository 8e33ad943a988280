#include "client.h"

namespace {

using Event = Owned<rd_kafka_event_t, rd_kafka_event_destroy>;

Napi::Object Add(Napi::Array events, const char* type, rd_kafka_resp_err_t code, const char* message) {
  auto event = Napi::Object::New(events.Env());
  event["type"] = type;
  event["code"] = static_cast<int>(code);
  event["message"] = message ? message : "";
  events.Set(events.Length(), event);
  return event;
}

Napi::Array ListedOffsets(Napi::Env env, rd_kafka_event_t* event) {
  size_t count = 0;
  auto** infos = rd_kafka_ListOffsets_result_infos(rd_kafka_event_ListOffsets_result(event), &count);
  auto partitions = Napi::Array::New(env);
  for (size_t i = 0; i < count; i++) {
    partitions.Set(i, FromPartition(env, rd_kafka_ListOffsetsResultInfo_topic_partition(infos[i])));
  }
  return partitions;
}

// By partition, with a hole where there is no leader.
Napi::Array LeadersOf(Napi::Env env, const rd_kafka_TopicDescription_t* description) {
  size_t count = 0;
  auto** partitions = rd_kafka_TopicDescription_partitions(description, &count);
  auto leaders = Napi::Array::New(env);
  for (size_t i = 0; i < count; i++) {
    const rd_kafka_Node_t* leader = rd_kafka_TopicPartitionInfo_leader(partitions[i]);
    if (leader) leaders.Set(rd_kafka_TopicPartitionInfo_partition(partitions[i]), rd_kafka_Node_id(leader));
  }
  return leaders;
}

Napi::Array DescribedTopics(Napi::Env env, rd_kafka_event_t* event) {
  size_t count = 0;
  auto** descriptions = rd_kafka_DescribeTopics_result_topics(rd_kafka_event_DescribeTopics_result(event), &count);
  auto topics = Napi::Array::New(env);
  for (size_t i = 0; i < count; i++) {
    // A topic that the broker left out is a hole in the list.
    if (!descriptions[i] || rd_kafka_error_code(rd_kafka_TopicDescription_error(descriptions[i]))) continue;
    const rd_kafka_Uuid_t* id = rd_kafka_TopicDescription_topic_id(descriptions[i]);
    auto topic = Napi::Object::New(env);
    topic["topic"] = rd_kafka_TopicDescription_name(descriptions[i]);
    topic["id"] = FromTopicId(env, rd_kafka_Uuid_most_significant_bits(id), rd_kafka_Uuid_least_significant_bits(id));
    topic["leaders"] = LeadersOf(env, descriptions[i]);
    topics.Set(topics.Length(), topic);
  }
  return topics;
}

// By topic, its settings. A topic that may not be described is left out.
Napi::Array DescribedConfigs(Napi::Env env, rd_kafka_event_t* event) {
  size_t count = 0, entry_count = 0;
  auto** resources = rd_kafka_DescribeConfigs_result_resources(rd_kafka_event_DescribeConfigs_result(event), &count);
  auto configs = Napi::Array::New(env);
  for (size_t i = 0; i < count; i++) {
    if (!resources[i] || rd_kafka_ConfigResource_error(resources[i])) continue;
    auto config = Napi::Object::New(env), settings = Napi::Object::New(env);
    auto** entries = rd_kafka_ConfigResource_configs(resources[i], &entry_count);
    for (size_t j = 0; j < entry_count; j++) {
      const char* value = rd_kafka_ConfigEntry_value(entries[j]);
      if (value) settings[rd_kafka_ConfigEntry_name(entries[j])] = value;
    }
    config["topic"] = rd_kafka_ConfigResource_name(resources[i]);
    config["settings"] = settings;
    configs.Set(configs.Length(), config);
  }
  return configs;
}

void AddReply(Napi::Array events, rd_kafka_event_t* event) {
  Napi::Env env = events.Env();
  auto reply = Add(events, "reply", rd_kafka_event_error(event), rd_kafka_event_error_string(event));
  reply["id"] = FromOpaque(rd_kafka_event_opaque(event));
  reply["partitions"] = FromPartitionList(env, rd_kafka_event_topic_partition_list(event));
  if (rd_kafka_event_error(event)) return;

  size_t count = 0;
  const rd_kafka_group_result_t** groups = nullptr;
  const rd_kafka_topic_result_t** topics = nullptr;
  if (rd_kafka_event_ListOffsets_result(event)) {
    reply["partitions"] = ListedOffsets(env, event);
  } else if (rd_kafka_event_DescribeTopics_result(event)) {
    reply["topics"] = DescribedTopics(env, event);
  } else if (rd_kafka_event_DescribeConfigs_result(event)) {
    reply["configs"] = DescribedConfigs(env, event);
  } else if (auto* deleted = rd_kafka_event_DeleteGroups_result(event)) {
    groups = rd_kafka_DeleteGroups_result_groups(deleted, &count);
  } else if (auto* created = rd_kafka_event_CreateTopics_result(event)) {
    topics = rd_kafka_CreateTopics_result_topics(created, &count);
  } else if (auto* grown = rd_kafka_event_CreatePartitions_result(event)) {
    topics = rd_kafka_CreatePartitions_result_topics(grown, &count);
  } else if (auto* removed = rd_kafka_event_DeleteTopics_result(event)) {
    topics = rd_kafka_DeleteTopics_result_topics(removed, &count);
  }
  if (count == 0) return;
  // Each of those requests names one topic or group, whose outcome is the reply's.
  if (topics) {
    const char* message = rd_kafka_topic_result_error_string(topics[0]);
    reply["code"] = static_cast<int>(rd_kafka_topic_result_error(topics[0]));
    reply["message"] = message ? message : "";
  } else if (auto* error = rd_kafka_group_result_error(groups[0])) {
    reply["code"] = static_cast<int>(rd_kafka_error_code(error));
    reply["message"] = rd_kafka_error_string(error);
  }
}

// A batch's reports come as one event with one outcome.
void AddDelivery(Napi::Array events, rd_kafka_event_t* event) {
  auto delivery = Add(events, "delivery", rd_kafka_event_error(event), nullptr);
  auto ids = Napi::Float64Array::New(events.Env(), rd_kafka_event_message_count(event));
  size_t i = 0;
  while (auto* message = rd_kafka_event_message_next(event)) ids[i++] = FromOpaque(message->_private);
  delivery["ids"] = ids;
}

void AddLog(Napi::Array events, rd_kafka_event_t* event) {
  const char *facility, *text;
  int level;
  rd_kafka_event_log(event, &facility, &text, &level);
  auto log = Add(events, "log", RD_KAFKA_RESP_ERR_NO_ERROR, text);
  log["facility"] = facility;
  log["level"] = level;
}

// Events, not node-rdkafka's callbacks: those drop an error's code and text.
void AddQueued(Napi::Array events, rd_kafka_queue_t* queue) {
  while (Event event{rd_kafka_queue_poll(queue, 0)}) {
    auto code = rd_kafka_event_error(event.get());
    switch (rd_kafka_event_type(event.get())) {
      case RD_KAFKA_EVENT_REBALANCE:
        Add(events, "rebalance", code, nullptr)["partitions"] =
            FromPartitionList(events.Env(), rd_kafka_event_topic_partition_list(event.get()));
        break;
      case RD_KAFKA_EVENT_DR:
        AddDelivery(events, event.get());
        break;
      case RD_KAFKA_EVENT_LOG:
        AddLog(events, event.get());
        break;
      case RD_KAFKA_EVENT_ERROR:
        Add(events, "error", code, rd_kafka_event_error_string(event.get()));
        break;
      case RD_KAFKA_EVENT_FETCH:
        throw Napi::Error::New(events.Env(), "a record arrived outside its partition's queue");
      default:
        if (rd_kafka_event_opaque(event.get())) AddReply(events, event.get());
    }
  }
}

void AddAnswers(Napi::Array events, BlockingCalls& calls) {
  for (const auto& answer : calls.TakeAnswers()) {
    auto reply = Add(events, "reply", answer.code, rd_kafka_err2str(answer.code));
    auto names = Napi::Array::New(events.Env()), counts = Napi::Array::New(events.Env());
    for (const auto& [name, count] : answer.topics) {
      names.Set(names.Length(), name);
      counts.Set(counts.Length(), count);
    }
    reply["id"] = FromOpaque(answer.id);
    reply["partitions"] = FromPartitionList(events.Env(), answer.partitions.get());
    reply["names"] = names;
    reply["partitionCounts"] = counts;
  }
}

}  // namespace

Napi::Value Client::Poll(Info info) {
  Handle(info.Env());
  auto events = Napi::Array::New(info.Env());
  woken_ = false;

  // Replies first: a commit that was accepted before a loss still counts.
  AddQueued(events, replies_.get());
  if (group_events_) AddQueued(events, group_events_.get());
  if (commit_reader_) AddAnswers(events, *commit_reader_);
  if (topic_lister_) AddAnswers(events, *topic_lister_);

  Napi::Array readable;
  uint32_t count = 0;
  for (auto& [id, partition] : queues_) {
    if (!partition->readable || !partition->readable.exchange(false)) continue;
    if (count == 0) readable = Napi::Array::New(info.Env());
    readable.Set(count++, id);
  }
  if (count > 0) Add(events, "readable", RD_KAFKA_RESP_ERR_NO_ERROR, nullptr)["ids"] = readable;
  return events;
}
