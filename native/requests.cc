// Each request returns at once. Its reply comes out of poll() under the id that was passed first.
#include "client.h"

namespace {

constexpr int kCommitReadTimeoutMs = 10000;

// librdkafka leaves a partition that a reply omits as it was, which would read as success, or as "no commit".
PartitionList Unanswered(Napi::Value partitions) {
  PartitionList list = ToPartitionList(partitions);
  for (int i = 0; i < list->cnt; i++) list->elems[i].err = RD_KAFKA_RESP_ERR__PARTIAL;
  return list;
}

}  // namespace

Napi::Value Client::Commit(Info info) {
  auto code =
      rd_kafka_commit_queue(Handle(info.Env()), Unanswered(info[1]).get(), replies_.get(), nullptr, ToOpaque(info[0]));
  return Napi::Number::New(info.Env(), code);
}

// The asynchronous admin request is no substitute, because it keeps asking a coordinator that has moved.
void Client::Committed(Info info) {
  auto read = [rk = Handle(info.Env())](BlockingCalls::Call& call) {
    call.code = rd_kafka_committed(rk, call.partitions.get(), kCommitReadTimeoutMs);
  };
  Ask(commit_reader_, {ToOpaque(info[0]), read, Unanswered(info[1])});
}

void Client::ListOffsets(Info info) {
  rd_kafka_t* rk = Handle(info.Env());
  auto options = OptionsFor(rk, RD_KAFKA_ADMIN_OP_LISTOFFSETS, info[0]);
  bool stable = info[2].As<Napi::Boolean>();
  rd_kafka_AdminOptions_set_isolation_level(
      options.get(), stable ? RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED : RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED);
  rd_kafka_ListOffsets(rk, ToPartitionList(info[1]).get(), options.get(), replies_.get());
}
