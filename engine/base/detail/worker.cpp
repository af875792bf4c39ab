#include <kindling/engine/base/detail/worker.hpp>

#include <chrono>
#include <utility>

#include <kindling/engine/base/error.hpp>

namespace kindling::detail {

Worker::~Worker() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
  if (failure_) warn(describe(failure_));
}

void Worker::push(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return unfinished_ < capacity_; });
  tasks_.push_back(std::move(task));
  ++unfinished_;
  if (!thread_.joinable()) thread_ = std::thread([this] { work(); });
  if (std::exchange(is_asleep_, false) || unfinished_ == capacity_ / 2) changed_.notify_all();
  rethrow_failure();
}

void Worker::wait() {
  std::unique_lock lock(mutex_);
  if (!tasks_.empty()) changed_.notify_all();
  changed_.wait(lock, [&] { return unfinished_ == 0; });
  rethrow_failure();
}

void Worker::check() {
  const std::scoped_lock lock(mutex_);
  rethrow_failure();
}

void Worker::rethrow_failure() {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Worker::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    // Waking a thread costs more than most tasks. So while they keep coming, it looks for them by itself.
    if (tasks_.empty() && !stopping_) changed_.wait_for(lock, std::chrono::milliseconds(1));
    is_asleep_ = tasks_.empty();
    changed_.wait(lock, [&] { return stopping_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    std::vector<std::function<void()>> taken = std::exchange(tasks_, {});
    const size_t count = taken.size();
    lock.unlock();
    if (after_tasks_) taken.push_back(after_tasks_);
    for (std::function<void()>& task : taken) {
      try {
        std::exchange(task, nullptr)();
      } catch (...) {
        const std::scoped_lock failing(mutex_);
        if (!failure_) failure_ = std::current_exception();
      }
    }
    lock.lock();
    unfinished_ -= count;
    changed_.notify_all();
  }
}

}  // namespace kindling::detail
