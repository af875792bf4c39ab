#pragma once

#include <kindling/engine/metric/metric.hpp>

/// Metrics of how "prediction" varies with "target", in constant memory. With several targets, each metric is the mean
/// of their values. It is NaN for a single sample.
namespace kindling {

namespace detail {

/// Keeps each target's means and summed deviations, which stay exact when an offset dwarfs the spread.
class MomentMetric : public Metric {
 protected:
  /// One value per target in each.
  struct Sums {
    /// Of squared deviations from the mean.
    at::Tensor prediction;
    at::Tensor target;
    /// Of the products of the two deviations.
    at::Tensor joint;
    at::Tensor squared_error;
  };

  explicit MomentMetric(std::string name) : Metric(std::move(name), {"prediction", "target"}) {}
  [[nodiscard]] virtual at::Tensor score(const Sums& sums) const = 0;

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const final;
  void accumulate_on_host(MetricState& state, const MetricInputs& inputs) const;
  void combine(MetricState& state, const MetricState& other) const final;
  [[nodiscard]] Value finish(const MetricState& state) const final;
  void absorb(MetricState& state, const at::Tensor& rows, const at::Tensor& means, const at::Tensor& spreads,
              const at::Tensor& error) const;

  Accumulator rows_ = declare_count("rows");
  /// `[2, targets]`, `[2, 2, targets]` and `[targets]`, with the prediction before the target.
  Accumulator means_ = declare("means", {.shape = std::nullopt});
  Accumulator spreads_ = declare("spreads", {.shape = std::nullopt});
  Accumulator error_ = declare("error", {.shape = std::nullopt});
};

}  // namespace detail

/// The coefficient of determination: 1 - (sum of squared errors) / (sum of squared deviations from the target's mean).
/// For a constant target it is 1 if the predictions are exact, and otherwise 0.
class R2Score : public detail::MomentMetric {
 public:
  R2Score() : MomentMetric("R2Score") {}
  [[nodiscard]] Goal goal() const override { return Goal::maximize; }

 private:
  [[nodiscard]] at::Tensor score(const Sums& sums) const override;
};

/// (sum of squared errors) / (sum of squared deviations from the target's mean).
class RelativeSquaredError : public detail::MomentMetric {
 public:
  RelativeSquaredError() : MomentMetric("RelativeSquaredError") {}
  [[nodiscard]] Goal goal() const override { return Goal::minimize; }

 private:
  [[nodiscard]] at::Tensor score(const Sums& sums) const override;
};

/// Pearson's r. NaN if the prediction or the target is constant.
class PearsonCorrelation : public detail::MomentMetric {
 public:
  PearsonCorrelation() : MomentMetric("PearsonCorrelation") {}
  [[nodiscard]] Goal goal() const override { return Goal::maximize; }

 private:
  [[nodiscard]] at::Tensor score(const Sums& sums) const override;
};

}  // namespace kindling
