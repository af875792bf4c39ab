#pragma once

#include <chrono>
#include <optional>
#include <string>

#include <kindling/engine/engine.hpp>

namespace kindling {

struct TimerOptions {
  Trigger from = epoch_started;
  Trigger to = epoch_completed;
  /// A name to publish each interval's seconds under, for loggers.
  std::optional<std::string> publish{};
};

/// Adds up the host's time from one event to another. At both events, the clock is read before validation and the
/// ordinary handlers run. It does not wait for a GPU: to time short stretches there, use the Profiler.
class Timer : public Borrowable {
 public:
  static constexpr std::string_view name = "timer";

  explicit Timer(TimerOptions options = {}) : options_(std::move(options)) {}

  void attach(Engine& engine);

  /// The number of completed intervals. The other getters return seconds, or 0 until an interval has completed.
  [[nodiscard]] int64_t count() const noexcept { return count_; }
  [[nodiscard]] double last() const noexcept { return last_; }
  [[nodiscard]] double total() const noexcept { return total_; }
  [[nodiscard]] double mean() const noexcept { return count_ > 0 ? total_ / static_cast<double>(count_) : 0; }

  [[nodiscard]] StateDict save() const;
  void load(const StateDict& state);

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] double open_seconds() const;

  TimerOptions options_;
  /// What the open interval had taken when the clock was last started, and when that was.
  std::optional<double> before_;
  std::optional<Clock::time_point> since_;
  int64_t count_ = 0;
  double last_ = 0;
  double total_ = 0;
};

}  // namespace kindling
