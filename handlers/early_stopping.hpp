#pragma once

#include <memory>

#include <kindling/engine/monitor.hpp>
#include <kindling/handlers/best_weights.hpp>

namespace kindling {

struct EarlyStoppingOptions {
  MonitorOptions monitor{};
  /// The run ends when this many values in a row have failed to improve on the best.
  int64_t patience = 3;
  /// Whether the tracked models get back the weights of the best value when the run completes.
  bool restore_best = false;
};

/// Terminates a run whose metric has stopped improving. A run that had stopped early stays stopped when it is resumed,
/// unless `patience` has been raised.
class EarlyStopping : public Borrowable {
 public:
  static constexpr std::string_view name = "early_stopping";

  explicit EarlyStopping(EarlyStoppingOptions options = {});

  void attach(Engine& engine);

  [[nodiscard]] bool has_stopped() const noexcept { return failures_ >= options_.patience; }
  [[nodiscard]] const Monitor& monitor() const noexcept { return monitor_; }

  [[nodiscard]] StateDict save() const;
  void load(const StateDict& state);

 private:
  EarlyStoppingOptions options_;
  Monitor monitor_;
  int64_t failures_ = 0;
};

}  // namespace kindling
