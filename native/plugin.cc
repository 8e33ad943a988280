// The addon is also a librdkafka plugin: that is how it reaches the client that node-rdkafka creates.
#include "plugin.h"

#include <atomic>

namespace {

constexpr const char* kName = "keylane";

// Written by the libuv thread that connects, taken by the main thread once the connect has called back.
std::atomic<rd_kafka_t*> created{nullptr};

rd_kafka_resp_err_t OnNew(rd_kafka_t* rk, const rd_kafka_conf_t*, void*, char*, size_t) {
  created = rk;
  return RD_KAFKA_RESP_ERR_NO_ERROR;
}

rd_kafka_resp_err_t Register(rd_kafka_conf_t* conf);

// A copy of a configuration keeps none of its interceptors.
rd_kafka_resp_err_t OnConfDup(rd_kafka_conf_t* copy, const rd_kafka_conf_t*, size_t, const char**, void*) {
  return Register(copy);
}

rd_kafka_resp_err_t Register(rd_kafka_conf_t* conf) {
  // Both fail only when they are registered already.
  rd_kafka_conf_interceptor_add_on_new(conf, kName, OnNew, nullptr);
  rd_kafka_conf_interceptor_add_on_conf_dup(conf, kName, OnConfDup, nullptr);
  return RD_KAFKA_RESP_ERR_NO_ERROR;
}

}  // namespace

rd_kafka_t* TakePluginClient() { return created.exchange(nullptr); }

extern "C" __attribute__((visibility("default"))) rd_kafka_resp_err_t conf_init(rd_kafka_conf_t* conf, void**, char*,
                                                                                size_t) {
  return Register(conf);
}
