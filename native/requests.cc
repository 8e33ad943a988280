// Each request returns at once. Its reply comes out of poll() under the id that was passed first.
#include "client.h"

namespace {

using Options = Owned<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy>;

constexpr int kTimeoutMs = 5000;

Options OptionsFor(rd_kafka_t* rk, rd_kafka_admin_op_t operation, Napi::Value id) {
  Options options(rd_kafka_AdminOptions_new(rk, operation));
  rd_kafka_AdminOptions_set_opaque(options.get(), ToOpaque(id));
  rd_kafka_AdminOptions_set_request_timeout(options.get(), kTimeoutMs, nullptr, 0);
  return options;
}

}  // namespace

Napi::Value Client::Commit(Info info) {
  auto code = rd_kafka_commit_queue(Handle(info.Env()), ToPartitionList(info[1]).get(), replies_.get(), nullptr,
                                    ToOpaque(info[0]));
  return Napi::Number::New(info.Env(), code);
}

void Client::Committed(Info info) {
  rd_kafka_t* rk = Handle(info.Env());
  if (!commit_reader_) commit_reader_ = std::make_unique<CommitReader>(rk, [this] { Wake(); });
  commit_reader_->Ask({ToOpaque(info[0]), ToPartitionList(info[1])});
}

void Client::ListOffsets(Info info) {
  rd_kafka_t* rk = Handle(info.Env());
  auto options = OptionsFor(rk, RD_KAFKA_ADMIN_OP_LISTOFFSETS, info[0]);
  bool stable = info[2].As<Napi::Boolean>();
  rd_kafka_AdminOptions_set_isolation_level(
      options.get(), stable ? RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED : RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED);
  rd_kafka_ListOffsets(rk, ToPartitionList(info[1]).get(), options.get(), replies_.get());
}

void Client::DescribeTopics(Info info) {
  rd_kafka_t* rk = Handle(info.Env());
  auto array = info[1].As<Napi::Array>();
  std::vector<std::string> names(array.Length());
  std::vector<const char*> pointers;
  for (uint32_t i = 0; i < names.size(); i++) {
    names[i] = array.Get(i).As<Napi::String>();
    pointers.push_back(names[i].c_str());
  }
  auto options = OptionsFor(rk, RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, info[0]);
  auto* topics = rd_kafka_TopicCollection_of_topic_names(pointers.data(), pointers.size());
  rd_kafka_DescribeTopics(rk, topics, options.get(), replies_.get());
  rd_kafka_TopicCollection_destroy(topics);
}

void Client::DeleteGroup(Info info) {
  rd_kafka_t* rk = Handle(info.Env());
  std::string group = info[1].As<Napi::String>();
  auto options = OptionsFor(rk, RD_KAFKA_ADMIN_OP_DELETEGROUPS, info[0]);
  auto* request = rd_kafka_DeleteGroup_new(group.c_str());
  rd_kafka_DeleteGroups(rk, &request, 1, options.get(), replies_.get());
  rd_kafka_DeleteGroup_destroy(request);
}
