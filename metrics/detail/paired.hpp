#pragma once

#include <kindling/engine/metric/metric.hpp>

namespace kindling::detail {

/// A metric's first two inputs, as float64 and in the same shape.
struct Paired {
  explicit Paired(const MetricInputs& inputs);
  [[nodiscard]] at::Tensor error() const { return prediction.sub(target); }
  /// The same as `[samples, values]`.
  [[nodiscard]] Paired by_rows() const;

  at::Tensor prediction;
  at::Tensor target;
};

}  // namespace kindling::detail
