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

/// The mutual information between the samples and their predicted classes: the entropy of the mean distribution in
/// "prediction", minus the mean entropy.
class MutualInformation : public Metric {
 public:
  MutualInformation() : Metric("MutualInformation", {"prediction"}) {}
  [[nodiscard]] Goal goal() const override { return Goal::maximize; }

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const override;
  [[nodiscard]] Value finish(const MetricState& state) const override;

  Accumulator entropy_ = declare("entropy");
  Accumulator count_ = declare_count("count");
  Accumulator probabilities_ = declare("probabilities", {.shape = std::nullopt});
};

struct PerplexityOptions {
  /// Positions with this target, such as padding, are left out.
  std::optional<int64_t> ignore_index{};
};

/// exp(mean cross-entropy) of "prediction" against the labels in "target".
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
