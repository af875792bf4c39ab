#pragma once

#include <kindling/metrics/mean_metric.hpp>

/// Metrics of how similar an image in "prediction" is to its "target". `range` is the difference between the values of
/// white and black. Each image has the same weight.
namespace kindling {

/// PSNR in decibels. It is infinite if any image equals its target exactly.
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
