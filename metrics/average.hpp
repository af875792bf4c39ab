#pragma once

#include <string>

#include <kindling/engine/base/loss.hpp>
#include <kindling/engine/metric/metric.hpp>

namespace kindling {

/// Whether each sample or each batch has the same weight in a mean.
enum class Weighting { samples, batches };

struct AverageOptions {
  Weighting weighting = Weighting::samples;
};

/// The mean of one field. A number or a 0-dim tensor is taken as the mean over its batch, and is weighted by the
/// batch's samples, or by the output's `count()` if it has one. In any other tensor, each element has weight 1.
class Average : public Metric {
 public:
  explicit Average(std::string field = "value", AverageOptions options = {});

 protected:
  void accumulate(MetricState& state, const MetricInputs& inputs) const override;
  [[nodiscard]] Value finish(const MetricState& state) const override { return mean(state, total_, weight_); }

 private:
  AverageOptions options_;
  Accumulator total_ = declare("total");
  Accumulator weight_ = declare_count("weight");
};

/// The mean of a loss of "prediction" and "target", weighted by samples, or by the labels that are not -100.
class Loss : public Metric {
 public:
  explicit Loss(LossFunction loss);
  /// A function of the user's may depend on something on the host.
  [[nodiscard]] bool capturable() const override { return detail::is_bundled(loss_); }

 protected:
  void accumulate(MetricState& state, const MetricInputs& inputs) const override;
  [[nodiscard]] Value finish(const MetricState& state) const override { return mean(state, total_, samples_); }

 private:
  LossFunction loss_;
  Accumulator total_ = declare("total");
  Accumulator samples_ = declare_count("samples");
};

struct RunningAverageOptions {
  /// The old value's share in the new one.
  double decay = 0.98;
};

/// An exponential moving average of a field's mean per batch. It starts at the first batch's value, and continues
/// across epochs. By its nature it depends on the batching. With several ranks, it is the mean of their averages.
class RunningAverage : public Metric {
 public:
  explicit RunningAverage(std::string field = "value", RunningAverageOptions options = {});
  [[nodiscard]] Window window() const override { return Window::run; }

 protected:
  void accumulate(MetricState& state, const MetricInputs& inputs) const override;
  [[nodiscard]] Value finish(const MetricState& state) const override { return mean(state, total_, streams_); }

 private:
  RunningAverageOptions options_;
  /// The sum of the averages of that many streams: none before the first update, and more than one after a merge.
  Accumulator total_ = declare("total");
  Accumulator streams_ = declare_count("streams");
};

}  // namespace kindling
