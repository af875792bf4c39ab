#pragma once

#include <functional>

#include <kindling/engine/metric/metric.hpp>

namespace kindling::detail {

/// A metric that compares every sample with every other, and so keeps both of its inputs until it is reset.
class SampleMetric : public Metric {
 protected:
  explicit SampleMetric(std::string name) : Metric(std::move(name), {"prediction", "target"}) {}

  /// Each is float64 `[samples, values]`, on the host, and finite.
  [[nodiscard]] virtual double score(const at::Tensor& first, const at::Tensor& second) const = 0;

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const final;
  [[nodiscard]] Value finish(const MetricState& state) const final;

  Accumulator first_ = declare("first", {.merge = Merge::append});
  Accumulator second_ = declare("second", {.merge = Merge::append});
};

/// The Euclidean distance between each row of `a` and each row of `b`.
at::Tensor distances_between(const at::Tensor& a, const at::Tensor& b);

/// Calls `work` with runs of the rows, so short that their distances to all the rows fit in memory.
void for_each_block(int64_t rows, const std::function<void(int64_t first, int64_t count)>& work);

/// Throws unless all the inputs have as many samples as the first.
void require_same_samples(const MetricInputs& inputs);

}  // namespace kindling::detail
