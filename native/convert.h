#pragma once

#include <librdkafka/rdkafka.h>
#include <napi.h>

#include <memory>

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

// From [{ topic, partition, offset?, leaderEpoch?, metadata? }].
PartitionList ToPartitionList(Napi::Value array);
// To the same shape, with each partition's error code.
Napi::Object FromPartition(Napi::Env env, const rd_kafka_topic_partition_t* partition);
Napi::Array FromPartitionList(Napi::Env env, const rd_kafka_topic_partition_list_t* list);

// Request ids travel through librdkafka as opaque pointers.
inline void* ToOpaque(Napi::Value id) { return reinterpret_cast<void*>(id.As<Napi::Number>().Int64Value()); }
inline double FromOpaque(void* opaque) { return static_cast<double>(reinterpret_cast<intptr_t>(opaque)); }
