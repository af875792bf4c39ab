#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace kindling::detail {

/// Runs tasks in order on a thread of its own, which starts with the first. No task is ever dropped.
class Worker {
 public:
  explicit Worker(size_t capacity = 4096) : capacity_(capacity) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  /// Finishes the tasks that are left. A failure among them becomes a warning.
  ~Worker();

  /// Waits while the queue is full. Like `wait`, it rethrows what an earlier task threw.
  void push(std::function<void()> task);
  /// Waits until all tasks are done.
  void wait();
  /// Rethrows what a task threw, without waiting.
  void check();

 private:
  void work();
  void rethrow_failure();

  size_t capacity_;
  std::mutex mutex_;
  std::condition_variable changed_;
  /// The running task stays at the front until it is done.
  std::deque<std::function<void()>> tasks_;
  std::exception_ptr failure_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace kindling::detail
