#pragma once

#include <rdkafka.h>
#include <rdkafka_mock.h>
#include <napi.h>

#include <atomic>
#include <unordered_map>

#include "blocking-calls.h"
#include "convert.h"
#include "header-filter.h"
#include "record-store.h"

class Client;

struct PartitionQueue {
  Client* client;
  std::string topic;
  int32_t partition;
  Queue queue;
  // Set by a librdkafka thread when the queue turns non-empty, cleared by poll() before anything is dequeued.
  std::atomic<bool> readable{true};
  // Of the last record, if it came alone: librdkafka leaves its key and headers out of a queue's size.
  size_t uncounted_bytes = 0;
  HeaderFilter filter;
  // Filtered records below this have been counted. librdkafka may hand a record over twice.
  int64_t counted_below = 0;
  // Only while the second reader fetches the partition.
  Owned<rd_kafka_topic_t, rd_kafka_topic_destroy> reading;

  void StopReading();
};

// What has become of a produced record. src/kafka/producer.ts reads this layout.
struct Report {
  double number, code, partition;
  // After an error, 1 if the record may be in the log all the same, and otherwise 0.
  double offset;
};

// One librdkafka client: the consumer that node-rdkafka created, or a producer or second reader of our own.
// Main thread only. No method waits for a broker; src/kafka/addon.ts has the signatures.
class Client : public Napi::ObjectWrap<Client> {
 public:
  static Napi::Function Define(Napi::Env env);
  explicit Client(const Napi::CallbackInfo& info);
  ~Client() override;

  // Asks the main thread to poll. Any thread may call it.
  void Wake();

 private:
  using Info = const Napi::CallbackInfo&;

  // client.cc
  rd_kafka_t* Handle(Napi::Env env) const;
  void Watch(rd_kafka_queue_t* queue);
  void Ask(std::unique_ptr<BlockingCalls>& thread, BlockingCalls::Call call);
  void HoldProcess(Info);
  void Detach(Info);
  void DetachAll();
  Napi::Value SetToken(Info);
  // poll.cc
  Napi::Value Poll(Info);
  // group.cc
  Napi::Value IsLost(Info);
  Napi::Value Identity(Info);
  Napi::Value HeartbeatAge(Info);
  Napi::Value FatalError(Info);
  Napi::Value Leave(Info);
  Napi::Value HasLeft(Info);
  Napi::Value CancelCalls(Info);
  // partitions.cc
  PartitionQueue& FindQueue(Napi::Value id);
  void Open(Info);
  void Close(Info);
  Napi::Value Pause(Info);
  Napi::Value Resume(Info);
  Napi::Value Seek(Info);
  Napi::Value Queued(Info);
  // dequeue.cc
  const StoredRecord* FindRecord(Napi::Env env, int32_t id) const;
  Napi::Value Dequeue(Info);
  Napi::Value Pack(Info);
  Napi::Value SameKey(Info);
  void Release(Info);
  // requests.cc
  Napi::Value Commit(Info);
  void Committed(Info);
  void ListOffsets(Info);
  // admin.cc
  void CreateTopic(Info);
  void AddPartitions(Info);
  void DeleteTopic(Info);
  void DeleteGroup(Info);
  void DescribeGroup(Info);
  void GroupOffsets(Info);
  void AlterOffsets(Info);
  // metadata.cc
  Napi::Value ClusterId(Info);
  Napi::Value BrokerIds(Info);
  Napi::Value BrokerAddress(Info);
  void ListTopics(Info);
  void DescribeTopics(Info);
  void DescribeConfigs(Info);
  void ForgetLeaders(Info);
  // second-reader.cc
  void CreateSecondReader(Napi::Object properties, Client& owner);
  Napi::Value StartReading(Info);
  // produce.cc
  void CreateProducer(Napi::Object properties);
  void SetCompressFrom(Info);
  void SetShareRequests(Info);
  void Produce(Info);
  Napi::Value StartMockCluster(Info);
  // transactions.cc
  void Transact(Info);
  void SendOffsets(Info);

  rd_kafka_t* rk_ = nullptr;
  bool is_consumer_ = false;
  rd_kafka_mock_cluster_t* mock_ = nullptr;
  Queue group_events_;
  Queue replies_;
  Queue closing_;
  std::unordered_map<int32_t, std::unique_ptr<PartitionQueue>> queues_;
  // Apart, so that a listing that waits for one broker does not hold up a partition's start.
  std::unique_ptr<BlockingCalls> commit_reader_, topic_lister_, transactor_;
  // Since the last poll.
  std::vector<Report> reports_;
  RecordStore store_;
  // Where dequeued records go: a second reader uses its consumer's store.
  RecordStore* into_ = &store_;
  Napi::ThreadSafeFunction wake_;
  // True from a wake-up until the next poll, so that a burst costs one call into JavaScript.
  std::atomic<bool> woken_{false};
  // Set after a queue's own flag, so that a poll with no news visits no queue.
  std::atomic<bool> any_readable_{false};
};
