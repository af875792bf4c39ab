#pragma once

#include <chrono>
#include <optional>

#include <kindling/engine/metric/metric.hpp>

namespace kindling {

/// Samples per second of the host's time, from the first update to the latest; NaN until the second. Ranks' samples add
/// up, over the longest of their times.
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
