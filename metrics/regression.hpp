#pragma once

#include <string>

#include <kindling/engine/metric.hpp>

/// Metrics of "prediction" against "target", taken in float64. With several targets, each weighs the same.
namespace kindling {

namespace detail {

/// The mean of |prediction - target| to the first or the second power.
class MeanError : public Metric {
 protected:
  MeanError(std::string name, bool squared) : Metric(std::move(name), {"prediction", "target"}), squared_(squared) {}
  void accumulate(MetricState& state, const MetricInputs& inputs) const final;
  [[nodiscard]] Value finish(const MetricState& state) const override { return mean(state, total_, elements_); }

 private:
  bool squared_;
  Accumulator total_ = declare("total");
  Accumulator elements_ = declare_count("elements");
};

}  // namespace detail

class MeanAbsoluteError : public detail::MeanError {
 public:
  MeanAbsoluteError() : MeanError("MeanAbsoluteError", /*squared=*/false) {}
};

class MeanSquaredError : public detail::MeanError {
 public:
  MeanSquaredError() : MeanError("MeanSquaredError", /*squared=*/true) {}
};

/// The root of MeanSquaredError.
class RootMeanSquaredError : public detail::MeanError {
 public:
  RootMeanSquaredError() : MeanError("RootMeanSquaredError", /*squared=*/true) {}

 protected:
  [[nodiscard]] Value finish(const MetricState& state) const override;
};

/// The coefficient of determination, as scikit-learn's `r2_score`: NaN for one sample, and for a constant target 1 if
/// it is met exactly and otherwise 0.
class R2Score : public Metric {
 public:
  R2Score() : Metric("R2Score", {"prediction", "target"}) {}
  [[nodiscard]] Goal goal() const override { return Goal::maximize; }

 protected:
  void accumulate(MetricState& state, const MetricInputs& inputs) const override;
  void combine(MetricState& state, const MetricState& other) const override;
  [[nodiscard]] Value finish(const MetricState& state) const override;

 private:
  void absorb(MetricState& state, const at::Tensor& rows, const at::Tensor& mean, const at::Tensor& spread,
              const at::Tensor& error) const;

  Accumulator rows_ = declare_count("rows");
  // One of each per target: its mean, its summed squared deviation from that, and the summed squared error.
  Accumulator mean_ = declare("mean", {.shape = std::nullopt});
  Accumulator spread_ = declare("spread", {.shape = std::nullopt});
  Accumulator error_ = declare("error", {.shape = std::nullopt});
};

}  // namespace kindling
