#include "blocking-calls.h"

#include <utility>

BlockingCalls::BlockingCalls(std::function<void()> on_answer) : thread_([this, on_answer] { Run(on_answer); }) {}

BlockingCalls::~BlockingCalls() {
  {
    std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void BlockingCalls::Ask(Call call) {
  std::lock_guard lock(mutex_);
  asked_.push_back(std::move(call));
  changed_.notify_one();
}

std::deque<BlockingCalls::Call> BlockingCalls::TakeAnswers() {
  std::lock_guard lock(mutex_);
  return std::exchange(answered_, {});
}

bool BlockingCalls::Cancel() {
  std::lock_guard lock(mutex_);
  asked_.clear();
  return !busy_;
}

void BlockingCalls::Run(const std::function<void()>& on_answer) {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return stopping_ || !asked_.empty(); });
    if (stopping_) return;
    Call call = std::move(asked_.front());
    asked_.pop_front();
    busy_ = true;
    lock.unlock();
    call.run(call);
    lock.lock();
    busy_ = false;
    answered_.push_back(std::move(call));
    on_answer();
  }
}
