#include "commit-reader.h"

#include <utility>

namespace {
constexpr int kTimeoutMs = 10000;
}

CommitReader::CommitReader(rd_kafka_t* rk, std::function<void()> on_answer)
    : thread_([this, rk, on_answer] { Run(rk, on_answer); }) {}

CommitReader::~CommitReader() {
  {
    std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void CommitReader::Ask(Request request) {
  std::lock_guard lock(mutex_);
  asked_.push_back(std::move(request));
  changed_.notify_one();
}

std::deque<CommitReader::Request> CommitReader::TakeAnswers() {
  std::lock_guard lock(mutex_);
  return std::exchange(answered_, {});
}

bool CommitReader::Cancel() {
  std::lock_guard lock(mutex_);
  asked_.clear();
  return !busy_;
}

void CommitReader::Run(rd_kafka_t* rk, const std::function<void()>& on_answer) {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return stopping_ || !asked_.empty(); });
    if (stopping_) return;
    Request request = std::move(asked_.front());
    asked_.pop_front();
    busy_ = true;
    lock.unlock();
    request.code = rd_kafka_committed(rk, request.partitions.get(), kTimeoutMs);
    lock.lock();
    busy_ = false;
    answered_.push_back(std::move(request));
    on_answer();
  }
}
