// The addon is also a librdkafka plugin: that is how it reaches the client that node-rdkafka creates.
#include "plugin.h"

#include <sys/socket.h>

#include <atomic>

namespace {

constexpr const char* kName = "keylane";

// Written by the libuv thread that connects, taken by the main thread once the connect has called back.
std::atomic<rd_kafka_t*> created{nullptr};

constexpr int16_t kJoinGroup = 11, kSyncGroup = 14, kConsumerGroupHeartbeat = 68;

// The client that has sent a JoinGroup and has no answer to its SyncGroup yet. Written by its coordinator's thread.
std::atomic<const rd_kafka_t*> joining{nullptr};

// The client whose KIP-848 heartbeat timed out. The broker sends an assignment once, and again only in answer to a full
// heartbeat. librdkafka sends one of those after a heartbeat loses its connection, but not after one times out.
std::atomic<const rd_kafka_t*> owes_full_heartbeat{nullptr};

// On the socket's own thread, which will find it closed. An answer that has come already must not be read.
void HangUp(int socket) {
  shutdown(socket, SHUT_RDWR);
  char unread[1024];
  while (recv(socket, unread, sizeof unread, MSG_DONTWAIT) > 0) continue;
}

rd_kafka_resp_err_t OnRequestSent(rd_kafka_t* rk, int socket, const char*, int32_t, int16_t api, int16_t, int32_t,
                                  size_t, void*) {
  if (api == kJoinGroup) joining = rk;
  if (api == kConsumerGroupHeartbeat && owes_full_heartbeat == rk) HangUp(socket);
  return RD_KAFKA_RESP_ERR_NO_ERROR;
}

rd_kafka_resp_err_t OnResponseReceived(rd_kafka_t* rk, int, const char*, int32_t, int16_t api, int16_t, int32_t, size_t,
                                       int64_t, rd_kafka_resp_err_t code, void*) {
  if (api == kSyncGroup) joining = nullptr;
  if (api == kConsumerGroupHeartbeat && code == RD_KAFKA_RESP_ERR__TIMED_OUT) owes_full_heartbeat = rk;
  if (api == kConsumerGroupHeartbeat && code == RD_KAFKA_RESP_ERR__TRANSPORT) owes_full_heartbeat = nullptr;
  return RD_KAFKA_RESP_ERR_NO_ERROR;
}

rd_kafka_resp_err_t OnNew(rd_kafka_t* rk, const rd_kafka_conf_t*, void*, char*, size_t) {
  rd_kafka_interceptor_add_on_request_sent(rk, kName, OnRequestSent, nullptr);
  rd_kafka_interceptor_add_on_response_received(rk, kName, OnResponseReceived, nullptr);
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

bool IsJoining(const rd_kafka_t* rk) { return joining == rk; }

extern "C" __attribute__((visibility("default"))) rd_kafka_resp_err_t conf_init(rd_kafka_conf_t* conf, void**, char*,
                                                                                size_t) {
  return Register(conf);
}
