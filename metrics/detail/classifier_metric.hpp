#pragma once

#include <string>

#include <kindling/engine/metric/metric.hpp>
#include <kindling/metrics/predictions.hpp>

namespace kindling::detail {

/// One batch of a classifier, with the classes or the binary targets in the last dimension.
struct ClassifierBatch {
  /// `[rows, classes]` or `[rows, labels]`; integer labels are `[rows]`.
  at::Tensor prediction;
  /// int64: `[rows]`, or for binary targets `[rows, labels]`. What was no whole number is out of every range.
  at::Tensor target;
};

/// What the metrics of a classifier share: the reading of shapes, and faults that are counted on the device.
class ClassifierMetric : public Metric {
 public:
  [[nodiscard]] Goal goal() const override { return Goal::maximize; }

 protected:
  /// The places in `faults_`.
  enum Fault { bad_target, bad_prediction, nan_prediction };

  ClassifierMetric(std::string name, Predictions predictions, std::optional<int64_t> ignore_index);

  [[nodiscard]] bool is_binary() const noexcept {
    return predictions_ == Predictions::binary_logits || predictions_ == Predictions::binary_probabilities;
  }
  [[nodiscard]] ClassifierBatch batch_of(const MetricInputs& inputs) const;
  /// Counts the faults that these masks mark, but for ignored targets. Returns the mask of what is to be counted.
  [[nodiscard]] at::Tensor sift(MetricState& state, const at::Tensor& target, int64_t classes, const at::Tensor& is_bad,
                                const at::Tensor& is_nan) const;

  /// Reports the faults, and otherwise returns `score`, or NaNs if a prediction was one.
  [[nodiscard]] Value finish(const MetricState& state) const final;
  [[nodiscard]] virtual at::Tensor score(const MetricState& state) const = 0;
  /// Throws EmptyMetric if the count is 0.
  void require_samples(const at::Tensor& count) const;

  Predictions predictions_;
  std::optional<int64_t> ignore_index_;
  Accumulator faults_ = declare("faults", {.dtype = at::kLong, .shape = std::vector<int64_t>{3}});
};

}  // namespace kindling::detail
