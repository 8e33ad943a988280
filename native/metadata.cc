// Questions about brokers and topics. As in requests.cc, a reply comes out of poll() under the id that was passed first.
#include "client.h"
#include "internals.h"

namespace {

// For (id, topics, broker). With no broker named, librdkafka waits for the one that it takes to be the controller.
AdminOptions OptionsForBroker(rd_kafka_t* rk, rd_kafka_admin_op_t operation, const Napi::CallbackInfo& info) {
  auto options = OptionsFor(rk, operation, info[0]);
  if (info[2].IsNumber()) rd_kafka_AdminOptions_set_broker(options.get(), info[2].As<Napi::Number>(), nullptr, 0);
  return options;
}

}  // namespace

// As the last answer about metadata gave it. The empty string until one has.
Napi::Value Client::ClusterId(Info info) {
  char* id = rd_kafka_clusterid(Handle(info.Env()), 0);
  auto text = Napi::String::New(info.Env(), id ? id : "");
  rd_kafka_mem_free(nullptr, id);
  return text;
}

Napi::Value Client::BrokerIds(Info info) {
  size_t count = 0;
  int32_t* ids = rd_kafka_brokers_learned_ids(Handle(info.Env()), &count);
  auto array = Napi::Array::New(info.Env());
  for (uint32_t i = 0; i < count; i++) array.Set(i, ids[i]);
  rd_kafka_mem_free(nullptr, ids);
  return array;
}

// brokerAddress(id): as that broker is advertised, or the empty string for one that is not known.
Napi::Value Client::BrokerAddress(Info info) {
  char address[512] = "";
  ReadBrokerAddress(Handle(info.Env()), info[0].As<Napi::Number>(), address, sizeof address);
  return Napi::String::New(info.Env(), address);
}

// listTopics(id, timeoutMs)
void Client::ListTopics(Info info) {
  int timeout_ms = info[1].As<Napi::Number>();
  auto list = [rk = Handle(info.Env()), timeout_ms](BlockingCalls::Call& call) {
    const rd_kafka_metadata_t* metadata = nullptr;
    call.code = rd_kafka_metadata(rk, true, nullptr, &metadata, timeout_ms);
    if (call.code) return;
    for (int i = 0; i < metadata->topic_cnt; i++) {
      call.topics.emplace_back(metadata->topics[i].topic, metadata->topics[i].partition_cnt);
    }
    rd_kafka_metadata_destroy(metadata);
  };
  Ask(topic_lister_, {ToOpaque(info[0]), list});
}

void Client::DescribeTopics(Info info) {
  rd_kafka_t* rk = Handle(info.Env());
  Strings names(info[1]);
  auto options = OptionsForBroker(rk, RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, info);
  // The broker asks its authorizer about each operation, so only the check of rights wants them.
  if (info[3].ToBoolean()) rd_kafka_AdminOptions_set_include_authorized_operations(options.get(), 1);
  auto* topics = rd_kafka_TopicCollection_of_topic_names(names.pointers.data(), names.pointers.size());
  rd_kafka_DescribeTopics(rk, topics, options.get(), replies_.get());
  rd_kafka_TopicCollection_destroy(topics);
}

void Client::DescribeConfigs(Info info) {
  rd_kafka_t* rk = Handle(info.Env());
  std::vector<rd_kafka_ConfigResource_t*> resources;
  Strings names(info[1]);
  for (auto* name : names.pointers) resources.push_back(rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, name));
  auto options = OptionsForBroker(rk, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, info);
  rd_kafka_DescribeConfigs(rk, resources.data(), resources.size(), options.get(), replies_.get());
  rd_kafka_ConfigResource_destroy_array(resources.data(), resources.size());
}

void Client::ForgetLeaders(Info info) {
  std::string name = info[0].As<Napi::String>();
  Owned<rd_kafka_topic_t, rd_kafka_topic_destroy> topic(rd_kafka_topic_new(Handle(info.Env()), name.c_str(), nullptr));
  if (topic) ForgetLeaderEpochs(topic.get());
}
