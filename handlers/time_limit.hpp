#pragma once

#include <chrono>
#include <optional>

#include <kindling/engine/engine.hpp>

namespace kindling {

/// Terminates a run at the first batch after that much wall time. Each run, and so each resume, has the whole limit.
class TimeLimit : public Borrowable {
 public:
  static constexpr std::string_view name = "time_limit";

  explicit TimeLimit(std::chrono::duration<double> limit);

  void attach(Engine& engine);
  [[nodiscard]] bool has_stopped() const noexcept { return has_stopped_; }

 private:
  std::chrono::duration<double> limit_;
  /// Nothing between two runs.
  std::optional<std::chrono::steady_clock::time_point> began_;
  int64_t first_step_ = 0;
  bool has_stopped_ = false;
};

}  // namespace kindling
