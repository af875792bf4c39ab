#pragma once

#include <chrono>
#include <optional>

#include <kindling/engine/metric/metric.hpp>

namespace kindling {

/// Samples per second by the host's clock, from the first update to the latest. It is NaN until the second update. With
/// several ranks, it is the sum of their samples divided by the longest of their times.
class Throughput : public Metric {
 public:
  Throughput() : Metric("Throughput", {}) {}
  [[nodiscard]] Goal goal() const override { return Goal::maximize; }

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const override;
  [[nodiscard]] Value finish(const MetricState& state) const override {
    return state.number(samples_) / state.number(seconds_);
  }

  mutable std::optional<std::chrono::steady_clock::time_point> last_update_;
  Accumulator samples_ = declare_count("samples");
  Accumulator seconds_ = declare("seconds", {.merge = Merge::max});
};

}  // namespace kindling
