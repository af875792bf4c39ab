#pragma once

#include <functional>
#include <optional>

#include <kindling/engine/engine.hpp>
#include <kindling/engine/update/curves.hpp>

namespace kindling {

struct ValueScheduleOptions {
  /// The base value, which the curve uses in place of the base learning rate.
  double base = 1;
  /// The schedule's length, in its unit. By default it is the length that the run had when it first began.
  std::optional<int64_t> length{};
  /// What the curve counts; by default the curve's own unit. Here an update means an iteration.
  std::optional<schedule::Unit> unit{};
};

/// Schedules a number of your own, such as a temperature or a loss's weight. It calls `set` before each step.
class ValueSchedule : public Borrowable {
 public:
  static constexpr std::string_view name = "value_schedule";

  /// `curve` is one from `kindling::schedule`, or any function from a `schedule::Point` to a number.
  template <std::invocable<const schedule::Point&> Curve>
  ValueSchedule(std::function<void(double)> set, Curve curve, ValueScheduleOptions options = {})
      : set_(std::move(set)), curve_(std::move(curve)), options_(options) {
    if constexpr (requires { Curve::unit; }) options_.unit = options.unit.value_or(Curve::unit);
  }

  void attach(Engine& engine);

  [[nodiscard]] StateDict save() const;
  void load(const StateDict& state);

 private:
  void apply(const Engine& engine);

  std::function<void(double)> set_;
  std::function<double(const schedule::Point&)> curve_;
  ValueScheduleOptions options_;
  /// 0 if unknown.
  int64_t length_ = 0;
};

}  // namespace kindling
