#pragma once

#include <optional>

#include <kindling/metrics/mean_metric.hpp>
#include <kindling/metrics/predictions.hpp>

/// Metrics of generated text. "prediction" has integer token ids `[N, length]`. "target" has the reference for each as
/// `[N, length]`, or several references as `[N, references, length]`. The two lengths may differ. A row is padded at
/// its end with negative ids, and a reference that is all padding is left out. Scores go from 0 to 1.
namespace kindling {

/// What BLEU does about an order of n-grams that has no match, and would make the score 0.
enum class BleuSmoothing {
  none,
  /// It counts 0.1 matches (method 1 of Chen and Cherry).
  epsilon,
  /// From bigrams on, it adds 1 to the matches and to the n-grams (their method 2).
  add_one,
};

struct BleuOptions {
  /// The longest n-grams that count.
  int64_t order = 4;
  BleuSmoothing smoothing = BleuSmoothing::none;
  /// `micro` pools the counts of all sentences, as published scores do. `macro` is the mean of the sentences' scores.
  Averaging averaging = Averaging::micro;
};

/// The geometric mean of the n-gram precisions, with a penalty for predictions that are too short.
class Bleu : public Metric {
 public:
  explicit Bleu(const BleuOptions& options = {});
  [[nodiscard]] Goal goal() const override { return Goal::maximize; }

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const override;
  [[nodiscard]] Value finish(const MetricState& state) const override;
  [[nodiscard]] at::Tensor scores(const at::Tensor& counts) const;

  BleuOptions options_;
  Accumulator total_ = declare("total");
  Accumulator sentences_ = declare_count("sentences");
  /// The matches of each order, the predicted n-grams of each order, and the length of the closest references.
  Accumulator counts_ = declare("counts", {.dtype = at::kLong, .shape = std::nullopt});
};

struct RougeOptions {
  /// The length of the n-grams (ROUGE-N). By default, the longest common subsequence counts instead (ROUGE-L).
  std::optional<int64_t> n{};
  /// The score is P R / ((1 - alpha) P + alpha R). So 0 gives the recall R, 1 the precision P, and 0.5 their F1.
  double alpha = 0.5;
  /// Whether only the reference with the highest recall counts. Otherwise the references' counts are pooled.
  bool best_reference = false;
};

/// The mean, over the sentences, of their overlap with their references.
class Rouge : public MeanMetric {
 public:
  explicit Rouge(const RougeOptions& options = {});
  [[nodiscard]] Goal goal() const override { return Goal::maximize; }

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const override;

  RougeOptions options_;
};

/// The insertions, deletions and substitutions that turn the predictions into their references, divided by the length
/// of the references. It can exceed 1. With an id per character it is the character error rate, and with one per word
/// the word error rate. It takes one reference for each prediction.
class TokenErrorRate : public Metric {
 public:
  TokenErrorRate() : Metric("TokenErrorRate", {"prediction", "target"}) {}

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const override;
  [[nodiscard]] Value finish(const MetricState& state) const override { return mean(state, edits_, tokens_); }

  Accumulator edits_ = declare_count("edits");
  Accumulator tokens_ = declare_count("tokens");
};

}  // namespace kindling
