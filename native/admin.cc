// What the tools do to a cluster. As in requests.cc, a reply comes out of poll() under the id that was passed first.
#include "client.h"

namespace {

constexpr int kChangeTimeoutMs = 20000;

AdminOptions OptionsForChange(rd_kafka_t* rk, rd_kafka_admin_op_t operation, Napi::Value id) {
  auto options = OptionsFor(rk, operation, id);
  rd_kafka_AdminOptions_set_request_timeout(options.get(), kChangeTimeoutMs, nullptr, 0);
  rd_kafka_AdminOptions_set_operation_timeout(options.get(), kChangeTimeoutMs, nullptr, 0);
  return options;
}

}  // namespace

// createTopic(id, topic, partitions, [name, value, ...]), with the broker's default replication.
void Client::CreateTopic(Info info) {
  rd_kafka_t* rk = Handle(info.Env());
  std::string name = info[1].As<Napi::String>();
  Strings config(info[3]);
  char reason[512];
  Owned<rd_kafka_NewTopic_t, rd_kafka_NewTopic_destroy> owned(
      rd_kafka_NewTopic_new(name.c_str(), info[2].As<Napi::Number>(), -1, reason, sizeof reason));
  auto* topic = owned.get();
  if (!topic) throw Napi::RangeError::New(info.Env(), reason);
  for (size_t i = 0; i + 1 < config.pointers.size(); i += 2) {
    rd_kafka_NewTopic_set_config(topic, config.pointers[i], config.pointers[i + 1]);
  }
  rd_kafka_CreateTopics(rk, &topic, 1, OptionsForChange(rk, RD_KAFKA_ADMIN_OP_CREATETOPICS, info[0]).get(),
                        replies_.get());
}

// addPartitions(id, topic, total)
void Client::AddPartitions(Info info) {
  rd_kafka_t* rk = Handle(info.Env());
  std::string name = info[1].As<Napi::String>();
  char reason[512];
  auto* request = rd_kafka_NewPartitions_new(name.c_str(), info[2].As<Napi::Number>().Uint32Value(), reason, sizeof reason);
  if (!request) throw Napi::RangeError::New(info.Env(), reason);
  rd_kafka_CreatePartitions(rk, &request, 1, OptionsForChange(rk, RD_KAFKA_ADMIN_OP_CREATEPARTITIONS, info[0]).get(),
                            replies_.get());
  rd_kafka_NewPartitions_destroy(request);
}

void Client::DeleteTopic(Info info) {
  rd_kafka_t* rk = Handle(info.Env());
  auto* request = rd_kafka_DeleteTopic_new(info[1].As<Napi::String>().Utf8Value().c_str());
  rd_kafka_DeleteTopics(rk, &request, 1, OptionsForChange(rk, RD_KAFKA_ADMIN_OP_DELETETOPICS, info[0]).get(),
                        replies_.get());
  rd_kafka_DeleteTopic_destroy(request);
}

void Client::DeleteGroup(Info info) {
  rd_kafka_t* rk = Handle(info.Env());
  auto* request = rd_kafka_DeleteGroup_new(info[1].As<Napi::String>().Utf8Value().c_str());
  rd_kafka_DeleteGroups(rk, &request, 1, OptionsFor(rk, RD_KAFKA_ADMIN_OP_DELETEGROUPS, info[0]).get(), replies_.get());
  rd_kafka_DeleteGroup_destroy(request);
}

void Client::DescribeGroup(Info info) {
  rd_kafka_t* rk = Handle(info.Env());
  std::string group = info[1].As<Napi::String>();
  const char* name = group.c_str();
  auto options = OptionsFor(rk, RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS, info[0]);
  rd_kafka_DescribeConsumerGroups(rk, &name, 1, options.get(), replies_.get());
}

// groupOffsets(id, group): all of its commits.
void Client::GroupOffsets(Info info) {
  rd_kafka_t* rk = Handle(info.Env());
  auto* request = rd_kafka_ListConsumerGroupOffsets_new(info[1].As<Napi::String>().Utf8Value().c_str(), nullptr);
  auto options = OptionsFor(rk, RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS, info[0]);
  rd_kafka_ListConsumerGroupOffsets(rk, &request, 1, options.get(), replies_.get());
  rd_kafka_ListConsumerGroupOffsets_destroy(request);
}

// alterOffsets(id, group, commits): as no member, which Kafka allows only while the group has none.
void Client::AlterOffsets(Info info) {
  rd_kafka_t* rk = Handle(info.Env());
  std::string group = info[1].As<Napi::String>();
  auto* request = rd_kafka_AlterConsumerGroupOffsets_new(group.c_str(), ToPartitionList(info[2]).get());
  auto options = OptionsFor(rk, RD_KAFKA_ADMIN_OP_ALTERCONSUMERGROUPOFFSETS, info[0]);
  rd_kafka_AlterConsumerGroupOffsets(rk, &request, 1, options.get(), replies_.get());
  rd_kafka_AlterConsumerGroupOffsets_destroy(request);
}
