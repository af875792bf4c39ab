#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include <kindling/handlers/detail/mlflow_client.hpp>

namespace kindling::detail {

/// Takes a run's points to the server on a thread of its own, and tries for as long as it lives. Only `end` waits.
class MlflowSender {
 public:
  /// Beyond this many waiting points, the oldest are dropped.
  static constexpr size_t capacity = 100'000;

  MlflowSender(const HttpServer& server, const MlflowOptions& options, const MlflowRun& run);
  MlflowSender(const MlflowSender&) = delete;
  MlflowSender& operator=(const MlflowSender&) = delete;
  /// Ends a run that is still open as KILLED.
  ~MlflowSender();

  void add(MlflowPoint point);
  /// Sends what there is without waiting for more.
  void hurry();
  /// Waits up to the timeout for the points and then this status to arrive, and warns of what has not.
  void end(const std::string& status);
  /// Sets the run RUNNING again.
  void go_on();
  [[nodiscard]] MlflowRun run() const;

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  void work();
  void send_next(Lock& lock);
  void back_off(Lock& lock, const std::string& cause, bool is_transient, std::chrono::seconds asked_for);
  void warn_once(Lock& lock, const std::string& cause);
  [[nodiscard]] bool has_work() const;

  std::string url_;
  std::chrono::milliseconds timeout_;
  std::atomic<bool> stopping_ = false;
  /// For the thread alone. The mutex guards all that follows it.
  MlflowClient client_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  MlflowRun run_;
  bool is_open_ = false;
  bool has_params_ = false;
  std::string status_ = "RUNNING";
  std::string sent_status_;
  /// From then on the status goes ahead of the points, so that a backlog does not leave the run RUNNING for ever.
  Clock::time_point status_due_;
  std::deque<MlflowPoint> waiting_;
  /// Taken from `waiting_`, and not yet known to have arrived.
  std::vector<MlflowPoint> batch_;
  bool hurried_ = false;
  size_t lost_ = 0;
  int failures_ = 0;
  std::string cause_;
  bool has_warned_ = false;
  std::thread thread_;
};

}  // namespace kindling::detail
