#include <kindling/handlers/detail/mlflow_sender.hpp>

#include <algorithm>
#include <utility>

#include <c10/util/ScopeExit.h>
#include <nlohmann/json.hpp>

namespace kindling::detail {
namespace {

template <class Work>
void while_unlocked(std::unique_lock<std::mutex>& lock, const Work& work) {
  lock.unlock();
  const auto again = c10::make_scope_exit([&] { lock.lock(); });
  work();
}

}  // namespace

MlflowSender::MlflowSender(const HttpServer& server, const MlflowOptions& options, const MlflowRun& run)
    : url_(server.url),
      timeout_(server.timeout),
      client_(server, options, run, stopping_),
      run_(run),
      sent_status_(run.may_exist ? "" : "RUNNING"),
      thread_([this] { work(); }) {}

MlflowSender::~MlflowSender() {
  if (status_ == "RUNNING") end("KILLED");
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void MlflowSender::add(MlflowPoint point) {
  const Lock lock(mutex_);
  if (waiting_.size() == capacity) {
    waiting_.pop_front();
    ++lost_;
  }
  waiting_.push_back(std::move(point));
  if (waiting_.size() == 1 || waiting_.size() == MlflowClient::most_points) changed_.notify_all();
}

void MlflowSender::hurry() {
  const Lock lock(mutex_);
  hurried_ = !waiting_.empty();
  changed_.notify_all();
}

void MlflowSender::go_on() {
  const Lock lock(mutex_);
  status_ = "RUNNING";
  status_due_ = {};
  changed_.notify_all();
}

MlflowRun MlflowSender::run() const {
  const Lock lock(mutex_);
  return run_;
}

void MlflowSender::end(const std::string& status) {
  Lock lock(mutex_);
  status_ = status;
  status_due_ = Clock::now() + timeout_ / 2;
  failures_ = 0;  // Cuts a long pause short.
  changed_.notify_all();
  const bool is_done = changed_.wait_for(lock, timeout_, [this] { return !has_work(); });
  const size_t missing = std::exchange(lost_, 0) + waiting_.size() + batch_.size();
  if (is_done && missing == 0) return;
  const std::string note = c10::str("MLflow at ", url_, " did not get ", missing, missing == 1 ? " value" : " values",
                                    sent_status_ != status_ ? " and the run's status" : "", ": ",
                                    cause_.empty() ? "it is too slow" : cause_);
  has_warned_ = true;
  lock.unlock();
  warn(note);
}

bool MlflowSender::has_work() const {
  return !has_params_ || sent_status_ != status_ || !waiting_.empty() || !batch_.empty();
}

void MlflowSender::work() {
  Lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || has_work(); });
    // A request for each row would be hard on the server.
    changed_.wait_for(lock, std::chrono::seconds(1), [this] {
      return stopping_ || hurried_ || !has_params_ || status_ != "RUNNING" || sent_status_ != status_ ||
             !batch_.empty() || waiting_.size() >= MlflowClient::most_points;
    });
    if (stopping_) return;
    try {
      send_next(lock);
      failures_ = 0;
    } catch (const MlflowFailure& failure) {
      back_off(lock, failure.what(), failure.is_transient(), failure.retry_after);
    } catch (const nlohmann::json::exception&) {
      back_off(lock, "its reply is not MLflow's", false, {});
    } catch (const std::exception& error) {
      back_off(lock, error.what(), false, {});
    }
    changed_.notify_all();
  }
}

void MlflowSender::send_next(Lock& lock) {
  // What the server objects to is given up, or it would hold up all that follows.
  const auto is_accepted = [&](const char* what, const auto& request) {
    try {
      while_unlocked(lock, request);
      return true;
    } catch (const MlflowFailure& failure) {
      if (!failure.is_final()) throw;
      warn_once(lock, c10::str("it refused ", what, " with ", failure.what()));
      return false;
    }
  };
  const bool has_points = !waiting_.empty() || !batch_.empty();
  if (!is_open_) {
    std::string id;
    while_unlocked(lock, [&] { id = client_.open(); });
    run_.id = id;
    is_open_ = true;
  } else if (!has_params_) {
    is_accepted("params or tags", [&] { client_.send_params_and_tags(); });
    has_params_ = true;
  } else if (sent_status_.empty() || (sent_status_ != status_ && (!has_points || Clock::now() >= status_due_))) {
    const std::string status = sent_status_.empty() ? "RUNNING" : status_;
    is_accepted("the run's status", [&] { client_.send_status(status); });
    sent_status_ = status;
  } else if (has_points) {
    for (; !waiting_.empty() && batch_.size() < MlflowClient::most_points; waiting_.pop_front())
      batch_.push_back(std::move(waiting_.front()));
    hurried_ = hurried_ && !waiting_.empty();
    if (!is_accepted("values", [&] { client_.send_points(batch_); })) lost_ += batch_.size();
    batch_.clear();
  }
}

void MlflowSender::back_off(Lock& lock, const std::string& cause, bool is_transient, std::chrono::seconds asked_for) {
  using namespace std::chrono_literals;
  if (stopping_) return;
  constexpr int quiet_failures = 2;
  cause_ = cause;
  const int failures = ++failures_;
  if (!is_transient || failures > quiet_failures) warn_once(lock, cause);
  const auto now = Clock::now();
  changed_.wait_until(lock, now + std::clamp(asked_for, 0s, 120s), [this] { return stopping_.load(); });
  changed_.wait_until(lock, now + 50ms * (1 << std::min(failures, 9)), [this] { return stopping_ || failures_ == 0; });
}

void MlflowSender::warn_once(Lock& lock, const std::string& cause) {
  cause_ = cause;
  if (std::exchange(has_warned_, true)) return;
  while_unlocked(lock, [&] { warn(c10::str("cannot log to MLflow at ", url_, ": ", cause, ". The run goes on")); });
}

}  // namespace kindling::detail
