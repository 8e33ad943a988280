#include <dlfcn.h>
#include <unistd.h>

#include <chrono>
#include <thread>

#include "client.h"
#include "librdkafka/lazy-libraries.h"
#include "thread-guard.h"

namespace {

// checkProperty(name, value): whether librdkafka knows the property, and why it refuses the value.
Napi::Value CheckProperty(const Napi::CallbackInfo& info) {
  std::string name = info[0].As<Napi::String>(), value = info[1].As<Napi::String>();
  char reason[512] = "";
  // A user's plugin asks for librdkafka by this name, and the file of that name beside the addon leads back here.
  if (name == "plugin.library.paths" && !value.empty()) dlopen("librdkafka.so.1", RTLD_NOW);
  rd_kafka_conf_t* conf = rd_kafka_conf_new();
  auto outcome = rd_kafka_conf_set(conf, name.c_str(), value.c_str(), reason, sizeof reason);
  rd_kafka_conf_destroy(conf);
  auto result = Napi::Object::New(info.Env());
  result["known"] = outcome != RD_KAFKA_CONF_UNKNOWN;
  if (outcome == RD_KAFKA_CONF_INVALID) result["problem"] = reason;
  return result;
}

// checkConsumer(properties): throws if no consumer can be made from them. It connects to nothing.
void CheckConsumer(const Napi::CallbackInfo& info) {
  Conf conf = ToConf(info[0].As<Napi::Object>());
  rd_kafka_conf_set(conf.get(), "bootstrap.servers", "", nullptr, 0);
  rd_kafka_conf_set_log_cb(conf.get(), [](const rd_kafka_t*, int, const char*, const char*) {});
  rd_kafka_t* rk = NewClient(info.Env(), RD_KAFKA_CONSUMER, std::move(conf));
  rd_kafka_destroy_flags(rk, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

// errorCodes(): librdkafka's, by their names with ERR_ before them.
Napi::Value ErrorCodes(const Napi::CallbackInfo& info) {
  const rd_kafka_err_desc* all;
  size_t count;
  rd_kafka_get_err_descs(&all, &count);
  auto codes = Napi::Object::New(info.Env());
  for (size_t i = 0; i < count; i++) {
    if (all[i].name) codes[std::string("ERR_") + all[i].name] = static_cast<int>(all[i].code);
  }
  return codes;
}

// loadLibrary('curl' | 'sasl')
Napi::Value LoadLibrary(const Napi::CallbackInfo& info) {
  constexpr const char* kStates[] = {"loaded", "missing", "not-built-for"};
  bool curl = info[0].As<Napi::String>().Utf8Value() == "curl";
  return Napi::String::New(info.Env(), kStates[curl ? LoadCurl() : LoadSasl()]);
}

// exitAfter(ms, status): process.exit() waits for threads, and one in a blocking call never comes back.
void ExitAfter(const Napi::CallbackInfo& info) {
  auto delay = std::chrono::milliseconds(info[0].As<Napi::Number>().Int64Value());
  int status = info[1].As<Napi::Number>();
  std::thread([delay, status] {
    std::this_thread::sleep_for(delay);
    _exit(status);
  }).detach();
}

Napi::Object Init(Napi::Env env, Napi::Object exports) {
  exports["Client"] = Client::Define(env);
  exports["checkProperty"] = Napi::Function::New(env, CheckProperty);
  exports["checkConsumer"] = Napi::Function::New(env, CheckConsumer);
  exports["errorCodes"] = Napi::Function::New(env, ErrorCodes);
  exports["loadLibrary"] = Napi::Function::New(env, LoadLibrary);
  exports["exitAfter"] = Napi::Function::New(env, ExitAfter);
  exports["guardThread"] = Napi::Function::New(env, thread_guard::GuardThread);
  return exports;
}

}  // namespace

NODE_API_MODULE(keylane, Init)
