#pragma once

#include <kindling/metrics/mean_metric.hpp>

/// Metrics of distributions, given as logits `[N, classes, ...]`, in nats. Log-probabilities are logits too.
namespace kindling {

/// The mean entropy of "prediction".
class Entropy : public MeanMetric {
 public:
  Entropy() : MeanMetric("Entropy", {"prediction"}) {}

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const override;
};

/// The mean Kullback-Leibler divergence KL("target" || "prediction").
class KlDivergence : public MeanMetric {
 public:
  KlDivergence() : MeanMetric("KlDivergence") {}

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const override;
};

/// The mean Jensen-Shannon divergence of "prediction" and "target".
class JsDivergence : public MeanMetric {
 public:
  JsDivergence() : MeanMetric("JsDivergence") {}

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const override;
};

struct PerplexityOptions {
  /// Positions with this target, such as padding, are left out.
  std::optional<int64_t> ignore_index{};
};

/// e to the mean cross-entropy of "prediction" against the labels in "target".
class Perplexity : public MeanMetric {
 public:
  explicit Perplexity(const PerplexityOptions& options = {})
      : MeanMetric("Perplexity", {"prediction", "target"}, "targets were not among the prediction's classes"),
        options_(options) {}

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const override;
  [[nodiscard]] double from_mean(double mean) const override;

  PerplexityOptions options_;
};

}  // namespace kindling
