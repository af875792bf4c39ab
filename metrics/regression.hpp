#pragma once

#include <kindling/metrics/mean_metric.hpp>

/// Errors of "prediction" against "target", taken in float64. With several targets, each element weighs the same.
namespace kindling {

/// The mean of prediction - target, which shows a bias.
class MeanError : public MeanMetric {
 public:
  MeanError() : MeanMetric("MeanError") {}

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const override;
};

class MeanAbsoluteError : public MeanMetric {
 public:
  MeanAbsoluteError() : MeanMetric("MeanAbsoluteError") {}

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const override;
};

class MeanSquaredError : public MeanMetric {
 public:
  MeanSquaredError() : MeanMetric("MeanSquaredError") {}

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const override;
};

class RootMeanSquaredError : public MeanMetric {
 public:
  RootMeanSquaredError() : MeanMetric("RootMeanSquaredError") {}

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const override;
  [[nodiscard]] double from_mean(double mean) const override;
};

/// The mean squared error of log(1 + value).
class MeanSquaredLogError : public MeanMetric {
 public:
  MeanSquaredLogError()
      : MeanMetric("MeanSquaredLogError", {"prediction", "target"}, "pairs had a value of -1 or less") {}

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const override;
};

/// The mean of |error / target|, as a fraction. A target of 0 is an error.
class MeanAbsolutePercentageError : public MeanMetric {
 public:
  MeanAbsolutePercentageError()
      : MeanMetric("MeanAbsolutePercentageError", {"prediction", "target"}, "targets were 0") {}

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const override;
};

/// The mean of 2 |error| / (|prediction| + |target|), from 0 to 2. Two zeros give 0.
class SymmetricMeanAbsolutePercentageError : public MeanMetric {
 public:
  SymmetricMeanAbsolutePercentageError() : MeanMetric("SymmetricMeanAbsolutePercentageError") {}

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const override;
};

/// The mean cosine of the angle between a sample's prediction and its target; 0 where either is all zeros.
class CosineSimilarity : public MeanMetric {
 public:
  CosineSimilarity() : MeanMetric("CosineSimilarity") {}
  [[nodiscard]] Goal goal() const override { return Goal::maximize; }

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const override;
};

/// The mean p-norm of a sample's errors.
class MeanPairwiseDistance : public MeanMetric {
 public:
  explicit MeanPairwiseDistance(double p = 2);

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const override;

  double p_;
};

/// The mean of 2 (target - prediction) / (target + prediction). A pair whose sum is 0 gives 0.
class FractionalBias : public MeanMetric {
 public:
  FractionalBias() : MeanMetric("FractionalBias") {}

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const override;
};

/// The mean of (target - prediction) / target. A target of 0 is an error.
class MeanNormalizedBias : public MeanMetric {
 public:
  MeanNormalizedBias() : MeanMetric("MeanNormalizedBias", {"prediction", "target"}, "targets were 0") {}

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const override;
};

/// The geometric mean of |error|. It is 0 if any prediction is exact.
class GeometricMeanAbsoluteError : public MeanMetric {
 public:
  GeometricMeanAbsoluteError() : MeanMetric("GeometricMeanAbsoluteError") {}

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const override;
  [[nodiscard]] double from_mean(double mean) const override;
};

/// The largest |error|.
class MaximumError : public Metric {
 public:
  MaximumError() : Metric("MaximumError", {"prediction", "target"}) {}

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const override;
  [[nodiscard]] Value finish(const MetricState& state) const override { return state.number(largest_); }

  Accumulator largest_ = declare("largest", {.merge = Merge::max});
};

}  // namespace kindling
