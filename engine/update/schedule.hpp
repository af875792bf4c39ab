#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <kindling/engine/update/curves.hpp>
#include <kindling/engine/update/update.hpp>

namespace kindling {

struct ScheduleOptions {
  /// The number of updates over which the rate first rises in a straight line. The last of them has the full rate.
  int64_t warmup = 0;
  /// The first update's fraction of the full learning rate. By default 1 / warmup.
  std::optional<double> warmup_start{};
  /// The schedule's length in its unit. If the unit is updates, it includes the warm-up. By default, the run's length.
  std::optional<int64_t> length{};
  /// By default the curve's own: epochs for Step, MultiStep and Exponential, and otherwise updates.
  std::optional<schedule::Unit> unit{};
};

/// Schedules an optimizer's learning rates, with their values at construction as the base rates. Attach it to the
/// engine, or call `step()`.
class Schedule : public Borrowable, public detail::Replayable {
 public:
  static constexpr std::string_view name = "schedule";

  /// `curve` is one from `kindling::schedule`, or any function from a `schedule::Point` to a rate.
  template <std::invocable<const schedule::Point&> Curve>
  Schedule(OptimizerRef optimizer, Curve curve, ScheduleOptions options = {})
      : optimizer_(std::move(optimizer)), curve_(std::move(curve)), options_(options) {
    if constexpr (requires { Curve::unit; }) options_.unit = options.unit.value_or(Curve::unit);
    initialize();
  }
  Schedule(OptimizerRef optimizer, const schedule::Plateau& plateau, const ScheduleOptions& options = {});

  /// Sets the rates before each step. It counts the updates of an attached Update with the same optimizer, if there is
  /// one, and otherwise iterations.
  void attach(Engine& engine);

  /// Without an engine: call this after each update, `end_epoch` after each epoch, and for a Plateau `observe`.
  void step();
  void end_epoch();
  void observe(double value);

  /// Whether its curve leads to the end of the run, and has got there. Such a run cannot be made longer.
  [[nodiscard]] bool has_ended() const;
  [[nodiscard]] Optimizer& optimizer() const { return *optimizer_; }
  [[nodiscard]] StateDict save() const;
  void load(const StateDict& state);

 private:
  struct PlateauState {
    schedule::Plateau options;
    Monitor monitor;
    int64_t failures = 0;
    int64_t cooling = 0;
    int64_t cuts = 0;
  };

  [[nodiscard]] std::optional<std::string> replay_obstacle() const override {
    return detail::replay_obstacle_of(*optimizer_);
  }

  void initialize();
  void begin_run(const Engine& engine);
  [[nodiscard]] bool counts_epochs() const { return options_.unit == schedule::Unit::epochs; }
  [[nodiscard]] int64_t position() const { return counts_epochs() ? epochs_ : updates_; }
  [[nodiscard]] double rate(double base_lr, int64_t length) const;
  [[nodiscard]] bool curve_uses_length() const;
  void apply();

  OptimizerRef optimizer_;
  std::function<double(const schedule::Point&)> curve_;
  ScheduleOptions options_;
  std::optional<PlateauState> plateau_;
  detail::Ref<const Update> update_;
  std::vector<double> base_rates_;
  int64_t updates_ = 0;
  int64_t epochs_ = 0;
  /// The longest that the run has been planned to be; 0 if unknown.
  int64_t length_ = 0;
  /// What the engine's count of updates was then.
  std::optional<int64_t> origin_;
};

}  // namespace kindling
