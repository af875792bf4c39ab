#pragma once

#include <kindling/engine/metric/metric.hpp>

/// Metrics that compare groups of samples, which the field "group" numbers.
namespace kindling {

/// A vector with the share of the samples that are predicted to be in each class. "prediction" has scores
/// `[N, classes]`, or one logit per sample for two classes.
class SelectionRate : public Metric {
 public:
  SelectionRate() : Metric("SelectionRate", {"prediction"}) {}

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const override;
  [[nodiscard]] Value finish(const MetricState& state) const override;

  Accumulator counts_ = declare("counts", {.dtype = at::kLong, .shape = std::nullopt});
  Accumulator nans_ = declare_count("nans");
};

/// Another metric's value for each group that occurs, in ascending order of the groups. Its inputs are that metric's,
/// and then "group". It keeps every sample until it is reset.
class PerGroup : public Metric {
 public:
  /// The metric must not be used for anything else.
  explicit PerGroup(const SharedMetric& metric) : PerGroup("PerGroup", metric) {}
  [[nodiscard]] Goal goal() const override { return metric_->goal(); }

 protected:
  PerGroup(std::string name, const SharedMetric& metric);
  [[nodiscard]] Value finish(const MetricState& state) const override;

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const final;

  std::shared_ptr<Metric> metric_;
  std::vector<Accumulator> fields_;
  /// For each input, whether it has had floating-point values.
  Accumulator are_floating_;
};

/// The largest difference between two groups' values of another metric. With `Accuracy` it is the gap in accuracy, and
/// with `SelectionRate` the difference in demographic parity.
class GroupDifference : public PerGroup {
 public:
  explicit GroupDifference(const SharedMetric& metric) : PerGroup("GroupDifference", metric) {}
  [[nodiscard]] Goal goal() const override { return Goal::minimize; }

 private:
  [[nodiscard]] Value finish(const MetricState& state) const override;
};

}  // namespace kindling
