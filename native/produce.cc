#include <cstring>

#include "client.h"

namespace {

using Headers = Owned<rd_kafka_headers_t, rd_kafka_headers_destroy>;

struct Bytes {
  const char* data = nullptr;
  size_t size = 0;

  explicit Bytes(Napi::Value value) {
    if (value.IsNull()) return;
    auto array = value.As<Napi::Uint8Array>();
    size = array.ByteLength();
    data = size > 0 ? reinterpret_cast<const char*>(array.Data()) : "";  // Empty is not null.
  }
};

// Reads the header block of src/protocol/headers.ts.
Headers ParseHeaders(Napi::Value value) {
  Bytes block(value);
  Headers headers(rd_kafka_headers_new(0));
  for (size_t at = 0; at < block.size;) {
    int32_t sizes[2] = {-1, -1};
    if (block.size - at >= sizeof sizes) std::memcpy(sizes, block.data + at, sizeof sizes);
    const char* name = block.data + at + sizeof sizes;
    size_t value_size = sizes[1] < 0 ? 0 : sizes[1];
    at += sizeof sizes + sizes[0] + value_size;
    if (sizes[0] < 0 || at > block.size) throw Napi::RangeError::New(value.Env(), "malformed header block");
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

// produce(id, topic, partition, key, value, headerBlock, timestamp): an error code, or 0 and later a delivery event.
Napi::Value Client::Produce(Info info) {
  std::string topic = info[1].As<Napi::String>();
  int32_t partition = info[2].As<Napi::Number>();
  Bytes key(info[3]), value(info[4]);
  Headers headers = ParseHeaders(info[5]);
  int64_t timestamp = info[6].As<Napi::Number>();
  auto code = rd_kafka_producev(Handle(info.Env()), RD_KAFKA_V_TOPIC(topic.c_str()), RD_KAFKA_V_PARTITION(partition),
                                RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_KEY(key.data, key.size),
                                RD_KAFKA_V_VALUE(const_cast<char*>(value.data), value.size),
                                RD_KAFKA_V_HEADERS(headers.get()), RD_KAFKA_V_TIMESTAMP(timestamp),
                                RD_KAFKA_V_OPAQUE(ToOpaque(info[0])), RD_KAFKA_V_END);
  if (!code) headers.release();
  return Napi::Number::New(info.Env(), code);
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
