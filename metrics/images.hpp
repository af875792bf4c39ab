#pragma once

#include <kindling/metrics/mean_metric.hpp>

/// How like its "target" an image in "prediction" is. `range` is the distance from black to white. Each image weighs
/// the same.
namespace kindling {

/// In decibels. An image that is met exactly makes it infinite.
class PeakSignalToNoiseRatio : public MeanMetric {
 public:
  explicit PeakSignalToNoiseRatio(double range);
  [[nodiscard]] Goal goal() const override { return Goal::maximize; }

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const override;

  double range_;
};

struct StructuralSimilarityOptions {
  /// The side and the standard deviation of the Gaussian window.
  int64_t window = 11;
  double sigma = 1.5;
  double k1 = 0.01;
  double k2 = 0.03;
};

/// SSIM of images `[N, C, H, W]`, over the windows that lie wholly inside them.
class StructuralSimilarity : public MeanMetric {
 public:
  explicit StructuralSimilarity(double range, const StructuralSimilarityOptions& options = {});
  [[nodiscard]] Goal goal() const override { return Goal::maximize; }

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const override;

  double range_;
  StructuralSimilarityOptions options_;
};

}  // namespace kindling
