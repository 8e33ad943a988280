#include "client.h"

#include "batches.h"
#include "plugin.h"

Napi::Function Client::Define(Napi::Env env) {
  return DefineClass(env, "Client",
                     {
                         InstanceMethod("poll", &Client::Poll),
                         InstanceMethod("holdProcess", &Client::HoldProcess),
                         InstanceMethod("detach", &Client::Detach),
                         InstanceMethod("setToken", &Client::SetToken),
                         InstanceMethod("isLost", &Client::IsLost),
                         InstanceMethod("identity", &Client::Identity),
                         InstanceMethod("heartbeatAgeMs", &Client::HeartbeatAge),
                         InstanceMethod("fatalError", &Client::FatalError),
                         InstanceMethod("leave", &Client::Leave),
                         InstanceMethod("hasLeft", &Client::HasLeft),
                         InstanceMethod("cancelCalls", &Client::CancelCalls),
                         InstanceMethod("open", &Client::Open),
                         InstanceMethod("close", &Client::Close),
                         InstanceMethod("pause", &Client::Pause),
                         InstanceMethod("resume", &Client::Resume),
                         InstanceMethod("seek", &Client::Seek),
                         InstanceMethod("queued", &Client::Queued),
                         InstanceMethod("dequeue", &Client::Dequeue),
                         InstanceMethod("pack", &Client::Pack),
                         InstanceMethod("sameKey", &Client::SameKey),
                         InstanceMethod("release", &Client::Release),
                         InstanceMethod("commit", &Client::Commit),
                         InstanceMethod("committed", &Client::Committed),
                         InstanceMethod("listOffsets", &Client::ListOffsets),
                         InstanceMethod("createTopic", &Client::CreateTopic),
                         InstanceMethod("addPartitions", &Client::AddPartitions),
                         InstanceMethod("deleteTopic", &Client::DeleteTopic),
                         InstanceMethod("deleteGroup", &Client::DeleteGroup),
                         InstanceMethod("describeGroup", &Client::DescribeGroup),
                         InstanceMethod("groupOffsets", &Client::GroupOffsets),
                         InstanceMethod("alterOffsets", &Client::AlterOffsets),
                         InstanceMethod("brokerAddress", &Client::BrokerAddress),
                         InstanceMethod("brokerIds", &Client::BrokerIds),
                         InstanceMethod("clusterId", &Client::ClusterId),
                         InstanceMethod("listTopics", &Client::ListTopics),
                         InstanceMethod("describeTopics", &Client::DescribeTopics),
                         InstanceMethod("describeConfigs", &Client::DescribeConfigs),
                         InstanceMethod("forgetLeaders", &Client::ForgetLeaders),
                         InstanceMethod("startReading", &Client::StartReading),
                         InstanceMethod("compressFrom", &Client::SetCompressFrom),
                         InstanceMethod("shareRequests", &Client::SetShareRequests),
                         InstanceMethod("produce", &Client::Produce),
                         InstanceMethod("startMockCluster", &Client::StartMockCluster),
                         InstanceMethod("transact", &Client::Transact),
                         InstanceMethod("sendOffsets", &Client::SendOffsets),
                     });
}

Client::Client(Info info) : Napi::ObjectWrap<Client>(info) {
  Napi::Env env = info.Env();
  is_consumer_ = !info[1].IsObject();
  if (is_consumer_) {
    rk_ = TakePluginClient();
    if (!rk_) throw Napi::Error::New(env, "no consumer was created with this addon as its plugin");
    group_events_.reset(rd_kafka_queue_get_consumer(rk_));
    replies_.reset(rd_kafka_queue_new(rk_));
  } else {
    if (!info[2].IsUndefined()) {
      CreateSecondReader(info[1].As<Napi::Object>(), info[2].IsObject() ? *Unwrap(info[2].As<Napi::Object>()) : *this);
    } else {
      CreateProducer(info[1].As<Napi::Object>());
    }
    replies_.reset(rd_kafka_queue_get_main(rk_));
    rd_kafka_set_log_queue(rk_, replies_.get());
  }
  if (rd_kafka_type(rk_) == RD_KAFKA_CONSUMER) QueueWholeBatches(rk_);
  // Node may finalize the function first at exit; librdkafka's threads must stop calling it by then.
  Ref();
  wake_ = Napi::ThreadSafeFunction::New(env, info[0].As<Napi::Function>(), "keylane", 0, 1, [this](Napi::Env) {
    DetachAll();
    Unref();
  });
  if (group_events_) Watch(group_events_.get());
  Watch(replies_.get());
}

Client::~Client() { DetachAll(); }

void Client::Wake() {
  if (!woken_.exchange(true)) wake_.NonBlockingCall();
}

void Client::Watch(rd_kafka_queue_t* queue) {
  rd_kafka_queue_cb_event_enable(queue, [](rd_kafka_t*, void* self) { static_cast<Client*>(self)->Wake(); }, this);
}

void Client::Ask(std::unique_ptr<BlockingCalls>& thread, BlockingCalls::Call call) {
  if (!thread) thread = std::make_unique<BlockingCalls>([this] { Wake(); });
  thread->Ask(std::move(call));
}

rd_kafka_t* Client::Handle(Napi::Env env) const {
  if (!rk_) throw Napi::Error::New(env, "the client is detached");
  return rk_;
}

// setToken(token, expiresAtMs, principal, [name, value, ...]): an error code, or 0. librdkafka's reason quotes the token.
Napi::Value Client::SetToken(Info info) {
  std::string token = info[0].As<Napi::String>(), principal = info[2].As<Napi::String>();
  Strings extensions(info[3]);
  char reason[8];
  auto code = rd_kafka_oauthbearer_set_token(Handle(info.Env()), token.c_str(), info[1].As<Napi::Number>(),
                                             principal.c_str(), extensions.pointers.data(), extensions.pointers.size(),
                                             reason, sizeof reason);
  return Napi::Number::New(info.Env(), code);
}

void Client::HoldProcess(Info info) {
  if (!rk_) return;
  if (info[0].As<Napi::Boolean>()) wake_.Ref(info.Env());
  else wake_.Unref(info.Env());
}

void Client::Detach(Info) {
  if (!rk_) return;
  DetachAll();
  wake_.Release();
}

// librdkafka cannot be destroyed while anyone holds one of its queues.
void Client::DetachAll() {
  if (!rk_) return;
  commit_reader_.reset();
  topic_lister_.reset();
  transactor_.reset();
  auto release = [](Queue& queue) {
    if (queue) rd_kafka_queue_cb_event_enable(queue.get(), nullptr, nullptr);
    queue.reset();
  };
  for (auto& [id, partition] : queues_) {
    partition->StopReading();
    release(partition->queue);
  }
  queues_.clear();
  release(group_events_);
  release(replies_);
  release(closing_);
  store_.Clear();
  if (mock_) rd_kafka_mock_cluster_destroy(mock_);
  if (!is_consumer_) rd_kafka_destroy(rk_);
  rk_ = nullptr;
}
