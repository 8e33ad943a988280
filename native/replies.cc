#include "replies.h"

namespace {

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

// Undefined unless they were asked for, and the broker is one that tells.
Napi::Value OperationsOf(Napi::Env env, const rd_kafka_TopicDescription_t* description) {
  size_t count = 0;
  const auto* operations = rd_kafka_TopicDescription_authorized_operations(description, &count);
  if (!operations) return env.Undefined();
  auto names = Napi::Array::New(env);
  for (uint32_t i = 0; i < count; i++) names.Set(i, rd_kafka_AclOperation_name(operations[i]));
  return names;
}

void AddTopics(Napi::Object reply, rd_kafka_event_t* event) {
  Napi::Env env = reply.Env();
  size_t count = 0;
  auto** descriptions = rd_kafka_DescribeTopics_result_topics(rd_kafka_event_DescribeTopics_result(event), &count);
  auto topics = Napi::Array::New(env), refused = Napi::Array::New(env);
  for (size_t i = 0; i < count; i++) {
    // A topic that the broker left out is a hole in the list.
    if (!descriptions[i]) continue;
    auto topic = Napi::Object::New(env);
    topic["topic"] = rd_kafka_TopicDescription_name(descriptions[i]);
    if (auto code = rd_kafka_error_code(rd_kafka_TopicDescription_error(descriptions[i]))) {
      topic["code"] = static_cast<int>(code);
      refused.Set(refused.Length(), topic);
      continue;
    }
    const rd_kafka_Uuid_t* id = rd_kafka_TopicDescription_topic_id(descriptions[i]);
    topic["operations"] = OperationsOf(env, descriptions[i]);
    topic["id"] = FromTopicId(env, rd_kafka_Uuid_most_significant_bits(id), rd_kafka_Uuid_least_significant_bits(id));
    topic["leaders"] = LeadersOf(env, descriptions[i]);
    topics.Set(topics.Length(), topic);
  }
  reply["topics"] = topics;
  reply["refusedTopics"] = refused;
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

// Each of the tools' requests names one topic or group, whose outcome is the reply's.
void SetOutcome(Napi::Object reply, rd_kafka_resp_err_t code, const char* message) {
  reply["code"] = static_cast<int>(code);
  reply["message"] = message ? message : "";
}

template <typename Result>
void AddTopicResult(Napi::Object reply, const Result* result,
                    const rd_kafka_topic_result_t** (*topics_of)(const Result*, size_t*)) {
  size_t count = 0;
  auto** topics = topics_of(result, &count);
  if (count > 0) SetOutcome(reply, rd_kafka_topic_result_error(*topics), rd_kafka_topic_result_error_string(*topics));
}

template <typename Result>
void AddGroupResult(Napi::Object reply, const Result* result,
                    const rd_kafka_group_result_t** (*groups_of)(const Result*, size_t*)) {
  size_t count = 0;
  auto** groups = groups_of(result, &count);
  if (count == 0) return SetOutcome(reply, RD_KAFKA_RESP_ERR__PARTIAL, "the broker left the group out of its answer");
  auto* error = rd_kafka_group_result_error(*groups);
  if (error) SetOutcome(reply, rd_kafka_error_code(error), rd_kafka_error_string(error));
  reply["partitions"] = FromPartitionList(reply.Env(), rd_kafka_group_result_partitions(*groups));
}

Napi::Object FromMember(Napi::Env env, const rd_kafka_MemberDescription_t* description) {
  auto member = Napi::Object::New(env);
  const char* instance_id = rd_kafka_MemberDescription_group_instance_id(description);
  member["memberId"] = rd_kafka_MemberDescription_consumer_id(description);
  member["instanceId"] = instance_id ? instance_id : "";
  member["clientId"] = rd_kafka_MemberDescription_client_id(description);
  member["host"] = rd_kafka_MemberDescription_host(description);
  auto* assignment = rd_kafka_MemberDescription_assignment(description);
  member["partitions"] = FromPartitionList(env, assignment ? rd_kafka_MemberAssignment_partitions(assignment) : nullptr);
  return member;
}

void AddGroup(Napi::Object reply, const rd_kafka_DescribeConsumerGroups_result_t* result) {
  size_t count = 0;
  auto** groups = rd_kafka_DescribeConsumerGroups_result_groups(result, &count);
  if (count == 0) return SetOutcome(reply, RD_KAFKA_RESP_ERR__PARTIAL, "the broker left the group out of its answer");
  if (auto* error = rd_kafka_ConsumerGroupDescription_error(*groups)) {
    return SetOutcome(reply, rd_kafka_error_code(error), rd_kafka_error_string(error));
  }
  auto members = Napi::Array::New(reply.Env());
  for (uint32_t i = 0; i < rd_kafka_ConsumerGroupDescription_member_count(*groups); i++) {
    members.Set(i, FromMember(reply.Env(), rd_kafka_ConsumerGroupDescription_member(*groups, i)));
  }
  reply["state"] = rd_kafka_consumer_group_state_name(rd_kafka_ConsumerGroupDescription_state(*groups));
  reply["members"] = members;
}

}  // namespace

void FillReply(Napi::Object reply, rd_kafka_event_t* event) {
  Napi::Env env = reply.Env();
  reply["id"] = FromOpaque(rd_kafka_event_opaque(event));
  reply["partitions"] = FromPartitionList(env, rd_kafka_event_topic_partition_list(event));
  if (rd_kafka_event_error(event)) return;

  if (rd_kafka_event_ListOffsets_result(event)) {
    reply["partitions"] = ListedOffsets(env, event);
  } else if (rd_kafka_event_DescribeTopics_result(event)) {
    AddTopics(reply, event);
  } else if (rd_kafka_event_DescribeConfigs_result(event)) {
    reply["configs"] = DescribedConfigs(env, event);
  } else if (auto* described = rd_kafka_event_DescribeConsumerGroups_result(event)) {
    AddGroup(reply, described);
  } else if (auto* listed = rd_kafka_event_ListConsumerGroupOffsets_result(event)) {
    AddGroupResult(reply, listed, rd_kafka_ListConsumerGroupOffsets_result_groups);
  } else if (auto* altered = rd_kafka_event_AlterConsumerGroupOffsets_result(event)) {
    AddGroupResult(reply, altered, rd_kafka_AlterConsumerGroupOffsets_result_groups);
  } else if (auto* deleted = rd_kafka_event_DeleteGroups_result(event)) {
    AddGroupResult(reply, deleted, rd_kafka_DeleteGroups_result_groups);
  } else if (auto* created = rd_kafka_event_CreateTopics_result(event)) {
    AddTopicResult(reply, created, rd_kafka_CreateTopics_result_topics);
  } else if (auto* grown = rd_kafka_event_CreatePartitions_result(event)) {
    AddTopicResult(reply, grown, rd_kafka_CreatePartitions_result_topics);
  } else if (auto* removed = rd_kafka_event_DeleteTopics_result(event)) {
    AddTopicResult(reply, removed, rd_kafka_DeleteTopics_result_topics);
  }
}
