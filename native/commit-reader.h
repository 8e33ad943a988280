#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "convert.h"

// Reads a consumer's committed offsets. The call blocks, so it gets a thread: handlers can fill libuv's pool. The
// asynchronous admin request is no substitute, because it keeps asking a coordinator that has moved.
class CommitReader {
 public:
  struct Request {
    void* id;
    PartitionList partitions;
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;
  };

  // `on_answer` is called on the reader's thread.
  CommitReader(rd_kafka_t* rk, std::function<void()> on_answer);
  // Waits for the request in progress.
  ~CommitReader();

  void Ask(Request request);
  std::deque<Request> TakeAnswers();
  // Drops the requests that have not begun. True when none is in progress either.
  bool Cancel();

 private:
  void Run(rd_kafka_t* rk, const std::function<void()>& on_answer);

  std::mutex mutex_;  // Guards all but the thread.
  std::condition_variable changed_;
  std::deque<Request> asked_, answered_;
  bool busy_ = false, stopping_ = false;
  std::thread thread_;
};
