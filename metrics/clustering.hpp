#pragma once

#include <kindling/metrics/detail/sample_metric.hpp>

/// How well the samples in "prediction", such as embeddings, fall into the clusters that "target" numbers. They use
/// Euclidean distances, and keep every sample. Each is NaN unless there are at least two clusters, and fewer clusters
/// than samples.
namespace kindling {

/// The mean of (b - a) / max(a, b). Here a is a sample's mean distance to the rest of its cluster, and b is its mean
/// distance to the nearest other cluster. Its time grows with the square of the number of samples.
class SilhouetteScore : public detail::SampleMetric {
 public:
  SilhouetteScore() : SampleMetric("SilhouetteScore") {}
  [[nodiscard]] Goal goal() const override { return Goal::maximize; }

 private:
  [[nodiscard]] double score(const at::Tensor& samples, const at::Tensor& labels) const override;
};

/// The mean, over the clusters, of the largest (sum of two clusters' mean radii) / (distance of their centres).
class DaviesBouldinScore : public detail::SampleMetric {
 public:
  DaviesBouldinScore() : SampleMetric("DaviesBouldinScore") {}

 private:
  [[nodiscard]] double score(const at::Tensor& samples, const at::Tensor& labels) const override;
};

/// The variance between the clusters, divided by the variance within them.
class CalinskiHarabaszScore : public detail::SampleMetric {
 public:
  CalinskiHarabaszScore() : SampleMetric("CalinskiHarabaszScore") {}
  [[nodiscard]] Goal goal() const override { return Goal::maximize; }

 private:
  [[nodiscard]] double score(const at::Tensor& samples, const at::Tensor& labels) const override;
};

}  // namespace kindling
