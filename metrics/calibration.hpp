#pragma once

#include <kindling/metrics/detail/score_metric.hpp>

namespace kindling {

struct CalibrationOptions {
  Predictions predictions = Predictions::classes;
  /// Samples with this target are left out.
  std::optional<int64_t> ignore_index{};
  int64_t bins = 15;
};

/// The expected calibration error: the mean over bins of |mean confidence - accuracy|, weighted by each bin's samples.
/// The confidence is the highest class probability, or a binary target's probability of being 1.
class CalibrationError : public detail::ScoreMetric {
 public:
  explicit CalibrationError(const CalibrationOptions& options = {});
  [[nodiscard]] Goal goal() const override { return Goal::minimize; }

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const override;
  void accumulate_on_host(MetricState& state, const at::Tensor& chances, const at::Tensor& target) const;
  [[nodiscard]] at::Tensor score(const MetricState& state) const override;

  int64_t bins_;
  /// For each bin, the sum of its confidences minus its number of correct predictions.
  Accumulator excess_ = declare("excess", {.shape = std::nullopt});
  Accumulator samples_ = declare_count("samples");
};

/// The mean squared error of the probabilities. With three classes or more, it is summed over them. Unlike the log loss
/// it is bounded, so a few confident mistakes do not outweigh all else.
class BrierScore : public detail::ScoreMetric {
 public:
  explicit BrierScore(const ClassificationOptions& options = {})
      : ScoreMetric("BrierScore", options.predictions, options.ignore_index) {}
  [[nodiscard]] Goal goal() const override { return Goal::minimize; }

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const override;
  [[nodiscard]] at::Tensor score(const MetricState& state) const override;

  Accumulator total_ = declare("total");
  Accumulator samples_ = declare_count("samples");
};

}  // namespace kindling
