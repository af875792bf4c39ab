#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <kindling/engine/metric.hpp>

namespace kindling {

/// What a classifier's predictions are. Logits and probabilities cannot be told apart by their values, so they are
/// declared.
enum class Predictions {
  /// Floating-point scores `[N, classes, ...]`, of which the highest wins; or integer labels, shaped like the target.
  classes,
  /// One logit per binary target, positive above 0.
  logits,
  /// One probability per binary target, positive above 0.5.
  probabilities,
};

struct AccuracyOptions {
  Predictions predictions = Predictions::classes;
  /// Samples with this target are left out.
  std::optional<int64_t> ignore_index{};
};

namespace detail {

/// The share of targets that a prediction gets right. A target that is no class is counted, and reported by
/// `compute()`.
class HitRate : public Metric {
 public:
  [[nodiscard]] Goal goal() const final { return Goal::maximize; }

 protected:
  HitRate(std::string name, std::optional<int64_t> ignore_index);
  /// `hits` and `valid` are masks of the shape of `target`.
  void count(MetricState& state, const at::Tensor& hits, const at::Tensor& valid, const at::Tensor& target) const;
  [[nodiscard]] Value finish(const MetricState& state) const final;

 private:
  std::optional<int64_t> ignore_index_;
  Accumulator hits_ = declare_count("hits");
  Accumulator valid_ = declare_count("valid");
  Accumulator samples_ = declare_count("samples");
};

}  // namespace detail

/// The share of "target" labels that "prediction" gets right. With several labels per sample, each counts by itself.
class Accuracy : public detail::HitRate {
 public:
  explicit Accuracy(const AccuracyOptions& options = {});

 protected:
  void accumulate(MetricState& state, const MetricInputs& inputs) const override;

 private:
  Predictions predictions_;
};

struct TopKOptions {
  std::optional<int64_t> ignore_index{};
};

/// The share of "target" labels that are among the `k` highest scores in "prediction". Of equal scores the lower class
/// ranks first, so that k = 1 is Accuracy.
class TopKAccuracy : public detail::HitRate {
 public:
  explicit TopKAccuracy(int64_t k = 5, const TopKOptions& options = {});

 protected:
  void accumulate(MetricState& state, const MetricInputs& inputs) const override;

 private:
  int64_t k_;
};

}  // namespace kindling
