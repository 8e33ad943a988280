#pragma once

#include <rdkafka.h>
#include <napi.h>

#include <memory>
#include <string>
#include <vector>

template <typename T, void (*Destroy)(T*)>
struct Deleter {
  void operator()(T* value) const { Destroy(value); }
};
template <typename T, void (*Destroy)(T*)>
using Owned = std::unique_ptr<T, Deleter<T, Destroy>>;

using PartitionList = Owned<rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_list_destroy>;
using Queue = Owned<rd_kafka_queue_t, rd_kafka_queue_destroy>;

using Conf = Owned<rd_kafka_conf_t, rd_kafka_conf_destroy>;

// Both throw what librdkafka says when it refuses.
Conf ToConf(Napi::Object properties);
rd_kafka_t* NewClient(Napi::Env env, rd_kafka_type_t type, Conf conf);

using AdminOptions = Owned<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy>;

// For a request whose reply comes out of poll() under this id.
AdminOptions OptionsFor(rd_kafka_t* rk, rd_kafka_admin_op_t operation, Napi::Value id);

// An array of strings, as C takes it.
struct Strings {
  std::vector<std::string> values;
  std::vector<const char*> pointers;

  explicit Strings(Napi::Value array);
  Strings(const Strings&) = delete;
};

// The empty string for the zeros that a broker with no topic ids gives.
Napi::String FromTopicId(Napi::Env env, int64_t high, int64_t low);

// From [{ topic, partition, offset?, leaderEpoch?, metadata? }].
PartitionList ToPartitionList(Napi::Value array);
// To the same shape, with each partition's error code.
Napi::Object FromPartition(Napi::Env env, const rd_kafka_topic_partition_t* partition);
Napi::Array FromPartitionList(Napi::Env env, const rd_kafka_topic_partition_list_t* list);

// Request ids travel through librdkafka as opaque pointers.
inline void* ToOpaque(Napi::Value id) { return reinterpret_cast<void*>(id.As<Napi::Number>().Int64Value()); }
inline double FromOpaque(void* opaque) { return static_cast<double>(reinterpret_cast<intptr_t>(opaque)); }
