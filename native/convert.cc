#include "convert.h"

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>

Conf ToConf(Napi::Object properties) {
  char reason[512];
  Conf conf(rd_kafka_conf_new());
  for (const auto& [key, property] : properties) {
    std::string name = key.As<Napi::String>(), value = static_cast<Napi::Value>(property).As<Napi::String>();
    if (rd_kafka_conf_set(conf.get(), name.c_str(), value.c_str(), reason, sizeof reason)) {
      throw Napi::Error::New(properties.Env(), reason);
    }
  }
  return conf;
}

rd_kafka_t* NewClient(Napi::Env env, rd_kafka_type_t type, Conf conf) {
  char reason[512];
  rd_kafka_t* rk = rd_kafka_new(type, conf.get(), reason, sizeof reason);
  if (!rk) throw Napi::Error::New(env, reason);
  conf.release();
  return rk;
}

AdminOptions OptionsFor(rd_kafka_t* rk, rd_kafka_admin_op_t operation, Napi::Value id) {
  constexpr int kTimeoutMs = 5000;
  // A request waits behind its connection's fetch, which a broker holds for this long when there is nothing to read.
  char fetch_wait_ms[16] = "";
  size_t size = sizeof fetch_wait_ms;
  rd_kafka_conf_get(rd_kafka_conf(rk), "fetch.wait.max.ms", fetch_wait_ms, &size);
  AdminOptions options(rd_kafka_AdminOptions_new(rk, operation));
  rd_kafka_AdminOptions_set_opaque(options.get(), ToOpaque(id));
  rd_kafka_AdminOptions_set_request_timeout(options.get(), kTimeoutMs + std::atoi(fetch_wait_ms), nullptr, 0);
  return options;
}

Strings::Strings(Napi::Value value) {
  auto array = value.As<Napi::Array>();
  for (uint32_t i = 0; i < array.Length(); i++) values.push_back(array.Get(i).As<Napi::String>());
  for (const auto& each : values) pointers.push_back(each.c_str());
}

Napi::String FromTopicId(Napi::Env env, int64_t high, int64_t low) {
  char text[33] = "";
  if (high || low) std::snprintf(text, sizeof text, "%016" PRIx64 "%016" PRIx64, high, low);
  return Napi::String::New(env, text);
}

PartitionList ToPartitionList(Napi::Value value) {
  auto array = value.As<Napi::Array>();
  PartitionList list(rd_kafka_topic_partition_list_new(array.Length()));
  for (uint32_t i = 0; i < array.Length(); i++) {
    auto item = array.Get(i).As<Napi::Object>();
    std::string topic = item.Get("topic").As<Napi::String>();
    auto* entry = rd_kafka_topic_partition_list_add(list.get(), topic.c_str(), item.Get("partition").As<Napi::Number>());
    if (auto offset = item.Get("offset"); offset.IsNumber()) entry->offset = offset.As<Napi::Number>().Int64Value();
    if (auto epoch = item.Get("leaderEpoch"); epoch.IsNumber()) {
      rd_kafka_topic_partition_set_leader_epoch(entry, epoch.As<Napi::Number>());
    }
    if (auto metadata = item.Get("metadata"); metadata.IsString()) {
      std::string text = metadata.As<Napi::String>();
      entry->metadata = rd_kafka_mem_malloc(nullptr, text.size() + 1);  // Freed with the list.
      entry->metadata_size = text.size();
      std::memcpy(entry->metadata, text.c_str(), text.size() + 1);
    }
  }
  return list;
}

Napi::Object FromPartition(Napi::Env env, const rd_kafka_topic_partition_t* entry) {
  auto item = Napi::Object::New(env);
  item["topic"] = static_cast<const char*>(entry->topic);
  item["partition"] = entry->partition;
  item["offset"] = static_cast<double>(entry->offset);
  item["leaderEpoch"] = rd_kafka_topic_partition_get_leader_epoch(entry);
  item["metadata"] = entry->metadata
                         ? Napi::String::New(env, static_cast<const char*>(entry->metadata), entry->metadata_size)
                         : Napi::String::New(env, "");
  item["code"] = static_cast<int>(entry->err);
  return item;
}

Napi::Array FromPartitionList(Napi::Env env, const rd_kafka_topic_partition_list_t* list) {
  auto array = Napi::Array::New(env);
  for (int i = 0; list && i < list->cnt; i++) array.Set(i, FromPartition(env, &list->elems[i]));
  return array;
}
