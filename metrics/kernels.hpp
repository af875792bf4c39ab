#pragma once

#include <optional>

#include <kindling/metrics/detail/sample_metric.hpp>

/// Metrics that compare all the samples in "prediction" and "target" through the Gaussian kernel
/// exp(-distance² / (2 variance)). They keep every sample, and their time grows with the square of that number.
namespace kindling {

/// How far apart the distributions of "prediction" and "target" are: the root of the unbiased estimate of MMD², or 0 if
/// that is negative. It is NaN for one sample.
class MaximumMeanDiscrepancy : public detail::SampleMetric {
 public:
  explicit MaximumMeanDiscrepancy(double variance = 1);

 private:
  [[nodiscard]] double score(const at::Tensor& first, const at::Tensor& second) const override;

  double variance_;
};

struct HsicOptions {
  /// By default, each is the median of the squared distances between that input's samples. Finding that takes memory
  /// for all pairs, so it is limited to 10,000 samples.
  std::optional<double> prediction_variance{};
  std::optional<double> target_variance{};
};

/// The Hilbert-Schmidt independence criterion, which is near 0 if "prediction" and "target" are independent. It is the
/// unbiased estimate, or 0 if that is negative, and NaN for fewer than four samples.
class Hsic : public detail::SampleMetric {
 public:
  explicit Hsic(const HsicOptions& options = {});
  [[nodiscard]] Goal goal() const override { return Goal::maximize; }

 private:
  [[nodiscard]] double score(const at::Tensor& first, const at::Tensor& second) const override;

  HsicOptions options_;
};

}  // namespace kindling
