#include <algorithm>
#include <cstring>

#include "client.h"
#include "internals.h"

namespace {

using Headers = Owned<rd_kafka_headers_t, rd_kafka_headers_destroy>;

using Topic = Owned<rd_kafka_topic_t, rd_kafka_topic_destroy>;

// The start of a record in src/protocol/outgoing-slab.ts. A length is -1 for null, and so is a topic that is struck out.
struct Head {
  double timestamp;
  int32_t topic, partition, key_bytes, value_bytes, header_bytes, total_bytes;
};

// Reads the header block of src/protocol/headers.ts. Null for an empty one.
Headers ParseHeaders(Napi::Env env, const char* block, size_t size) {
  Headers headers(size > 0 ? rd_kafka_headers_new(0) : nullptr);
  for (size_t at = 0; at < size;) {
    int32_t sizes[2] = {-1, -1};
    if (size - at >= sizeof sizes) std::memcpy(sizes, block + at, sizeof sizes);
    const char* name = block + at + sizeof sizes;
    size_t value_size = sizes[1] < 0 ? 0 : sizes[1];
    at += sizeof sizes + sizes[0] + value_size;
    if (sizes[0] < 0 || at > size) throw Napi::RangeError::New(env, "malformed header block");
    rd_kafka_header_add(headers.get(), name, sizes[0], sizes[1] < 0 ? nullptr : name + sizes[0], value_size);
  }
  return headers;
}

}  // namespace

void Client::CreateProducer(Napi::Object properties) {
  Conf conf = ToConf(properties);
  rd_kafka_conf_set(conf.get(), "log.queue", "true", nullptr, 0);
  rd_kafka_conf_set_events(conf.get(), RD_KAFKA_EVENT_DR | RD_KAFKA_EVENT_ERROR | RD_KAFKA_EVENT_LOG);
  rk_ = NewClient(properties.Env(), RD_KAFKA_PRODUCER, std::move(conf));
}

void Client::SetCompressFrom(Info info) { CompressFrom(Handle(info.Env()), info[0].As<Napi::Number>().Uint32Value()); }

void Client::SetShareRequests(Info info) { ShareRequests(Handle(info.Env()), info[0].As<Napi::Number>().Uint32Value()); }

// produce(firstNumber, topics, bytes, atOnce): a later poll reports on each record of the slab, by its number.
void Client::Produce(Info info) {
  Napi::Env env = info.Env();
  rd_kafka_t* rk = Handle(env);
  int64_t number = info[0].As<Napi::Number>();
  Strings names(info[1]);
  auto slab = info[2].As<Napi::Uint8Array>();
  std::vector<Topic> topics;
  for (const char* name : names.pointers) topics.emplace_back(rd_kafka_topic_new(rk, name, nullptr));
  char* at = reinterpret_cast<char*>(slab.Data());

  // Otherwise its first record would leave in a batch of its own.
  SetLingering(rk, true);
  for (size_t left = slab.ByteLength(); left > 0; number++) {
    Head head{};
    std::memcpy(&head, at, std::min(left, sizeof head));
    size_t key_bytes = std::max(0, head.key_bytes), value_bytes = std::max(0, head.value_bytes);
    size_t header_bytes = std::max(0, head.header_bytes), total = std::max(0, head.total_bytes);
    if (total > left || sizeof head + key_bytes + value_bytes + header_bytes > total || head.topic >= static_cast<int64_t>(topics.size()))
      throw Napi::RangeError::New(env, "malformed slab");
    char *key = at + sizeof head, *value = key + key_bytes;
    at += total;
    left -= total;
    auto code = RD_KAFKA_RESP_ERR__INVALID_ARG;
    if (head.topic >= 0 && topics[head.topic]) {
      Headers headers = ParseHeaders(env, value + value_bytes, header_bytes);
      code = rd_kafka_producev(
          rk, RD_KAFKA_V_RKT(topics[head.topic].get()), RD_KAFKA_V_PARTITION(head.partition),
          RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_KEY((head.key_bytes < 0 ? nullptr : key), key_bytes),
          RD_KAFKA_V_VALUE((head.value_bytes < 0 ? nullptr : value), value_bytes), RD_KAFKA_V_HEADERS(headers.get()),
          RD_KAFKA_V_TIMESTAMP(static_cast<int64_t>(head.timestamp)), RD_KAFKA_V_OPAQUE(reinterpret_cast<void*>(number)),
          RD_KAFKA_V_END);
      if (!code) headers.release();
    }
    if (code) reports_.push_back({static_cast<double>(number), static_cast<double>(code), -1, 0});
  }
  if (info[3].As<Napi::Boolean>()) SetLingering(rk, false);
  if (!reports_.empty()) Wake();
}

// startMockCluster(topic, partitions): the address of an in-process broker that lives as long as this client.
Napi::Value Client::StartMockCluster(Info info) {
  std::string topic = info[0].As<Napi::String>();
  if (!mock_) mock_ = rd_kafka_mock_cluster_new(Handle(info.Env()), 1);
  if (!mock_) throw Napi::Error::New(info.Env(), "the mock cluster did not start");
  rd_kafka_mock_topic_create(mock_, topic.c_str(), info[1].As<Napi::Number>(), 1);
  rd_kafka_mock_group_initial_rebalance_delay_ms(mock_, 0);
  return Napi::String::New(info.Env(), rd_kafka_mock_cluster_bootstraps(mock_));
}
