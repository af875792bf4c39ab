#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace kindling::detail {

/// Runs tasks in order on a thread of its own, which starts with the first. No task is ever dropped.
class Worker {
 public:
  /// `after_tasks` runs whenever the thread has done the tasks that were waiting.
  explicit Worker(size_t capacity = 4096, std::function<void()> after_tasks = {})
      : capacity_(capacity), after_tasks_(std::move(after_tasks)) {}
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
  std::function<void()> after_tasks_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::function<void()>> tasks_;
  /// The waiting tasks, and those that the thread has taken and not finished.
  size_t unfinished_ = 0;
  bool is_asleep_ = false;
  std::exception_ptr failure_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace kindling::detail
