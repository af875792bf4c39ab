#pragma once

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include <kindling/engine/monitor.hpp>

/// The shapes that a Schedule can give the learning rate. Each follows its counterpart in Python's `torch.optim`.
namespace kindling::schedule {

/// What a curve's position counts.
enum class Unit { updates, epochs };

/// Where a curve is asked for its value.
struct Point {
  /// The parameter group's rate before any schedule.
  double base_lr;
  /// The number of updates or epochs completed since the warm-up ended.
  int64_t position;
  /// The number of updates or epochs from the end of the warm-up to the end of the run; 0 if that is not known.
  int64_t length;
};

struct Constant {
  double operator()(const Point& at) const { return at.base_lr; }
};

/// A straight line to `end_factor` times the base rate (`LinearLR`).
struct Linear {
  double end_factor = 0;

  double operator()(const Point& at) const;
};

/// Multiplies by `gamma` once in each `period` of epochs (`StepLR`).
struct Step {
  static constexpr Unit unit = Unit::epochs;
  int64_t period = 1;
  double gamma = 0.1;

  double operator()(const Point& at) const;
};

/// Multiplies by `gamma` when each of these numbers of epochs is done (`MultiStepLR`).
struct MultiStep {
  static constexpr Unit unit = Unit::epochs;
  std::vector<int64_t> milestones;
  double gamma = 0.1;

  double operator()(const Point& at) const;
};

/// Multiplies by `gamma` after each epoch (`ExponentialLR`).
struct Exponential {
  static constexpr Unit unit = Unit::epochs;
  double gamma = 0.95;

  double operator()(const Point& at) const;
};

/// Half a cosine wave down to `min_lr` (`CosineAnnealingLR`).
struct Cosine {
  double min_lr = 0;

  double operator()(const Point& at) const;
};

/// Cosine waves of `period` updates, each `multiplier` times as long as the last (`CosineAnnealingWarmRestarts`).
struct Restarts {
  int64_t period;
  int64_t multiplier = 1;
  double min_lr = 0;

  double operator()(const Point& at) const;
};

/// Rises from (base rate / `start_divisor`) to the base rate over the first `rise` of the run, as a fraction. It then
/// falls to (starting rate / `end_divisor`). This is `OneCycleLR` with `cycle_momentum=False`.
struct OneCycle {
  double rise = 0.3;
  double start_divisor = 25;
  double end_divisor = 1e4;

  double operator()(const Point& at) const;
};

/// Straight lines between points of (position, fraction of the base rate). The rate is constant before the first point
/// and after the last.
struct Piecewise {
  std::vector<std::pair<int64_t, double>> points;

  double operator()(const Point& at) const;
};

/// Triangles of `period` updates, which rise from `min_lr` to the base rate and fall back (`CyclicLR` with
/// `cycle_momentum=False`).
struct Cyclic {
  int64_t period;
  double min_lr = 0;
  /// The share of a period in which the rate rises. With 0, the rate only falls, like a saw's teeth.
  double rise = 0.5;
  /// Each triangle is this many times as high as the one before.
  double gamma = 1;

  double operator()(const Point& at) const;
};

/// Curves one after another (`SequentialLR`). Each sees only its own stretch of the run, and all count the same unit.
struct Chain {
  struct Link {
    std::function<double(const Point&)> curve;
    /// The last link may leave it at 0, and then lasts to the end of the run.
    int64_t length = 0;
    /// The curve's base rate is the optimizer's times this.
    double factor = 1;
  };

  std::vector<Link> links;

  double operator()(const Point& at) const;
};

/// Multiplies by `factor` when a metric has failed to improve more than `patience` times in a row
/// (`ReduceLROnPlateau`).
struct Plateau {
  MonitorOptions monitor{.threshold = 1e-4, .relative = true};
  double factor = 0.1;
  int64_t patience = 10;
  /// After the rate is reduced, this many values do not count as failures to improve.
  int64_t cooldown = 0;
  double min_lr = 0;
};

}  // namespace kindling::schedule
