#include "client.h"

// It uses librdkafka's simple consumer, which knows no group, and so needs no coordinator and no right on one.
void Client::CreateSecondReader(Napi::Object properties, Client& owner) {
  Conf conf = ToConf(properties);
  rd_kafka_conf_set(conf.get(), "log.queue", "true", nullptr, 0);
  rd_kafka_conf_set_events(conf.get(), RD_KAFKA_EVENT_ERROR | RD_KAFKA_EVENT_LOG);
  rk_ = NewClient(properties.Env(), RD_KAFKA_CONSUMER, std::move(conf));
  into_ = &owner.store_;
}

// startReading(id, offset): fetches into a queue that is open, until that is closed. Returns an error code, or 0.
Napi::Value Client::StartReading(Info info) {
  PartitionQueue& target = FindQueue(info[0]);
  int64_t offset = info[1].As<Napi::Number>();
  decltype(target.reading) topic(rd_kafka_topic_new(Handle(info.Env()), target.topic.c_str(), nullptr));
  if (!topic || rd_kafka_consume_start(topic.get(), target.partition, offset)) {
    return Napi::Number::New(info.Env(), rd_kafka_last_error());
  }
  target.reading = std::move(topic);
  return Napi::Number::New(info.Env(), 0);
}

// Waits for librdkafka's own main thread, never for a broker. That also forgets the position.
void PartitionQueue::StopReading() {
  if (reading) rd_kafka_consume_stop(reading.get(), partition);
  reading.reset();
}
