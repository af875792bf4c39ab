#pragma once

#include <functional>
#include <string>
#include <vector>

#include <kindling/engine/metric/metric.hpp>

namespace kindling {

struct EpochMetricOptions {
  std::vector<std::string> inputs{"prediction", "target"};
  Goal goal = Goal::minimize;
  /// The metric's name in error messages.
  std::string name = "EpochMetric";
};

/// Any function of all the values of some fields. They are kept on their device, and `function` gets them on the host,
/// as float64 and joined along the first dimension. It should not depend on the order of the rows.
class EpochMetric : public Metric {
 public:
  using Function = std::function<Value(const std::vector<at::Tensor>& fields)>;

  explicit EpochMetric(Function function, EpochMetricOptions options = {});
  [[nodiscard]] Goal goal() const final { return goal_; }

 protected:
  /// For two inputs that must have the same shape. `function` gets them as `[samples, values]`.
  EpochMetric(std::string name, Goal goal, Function function);

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const final;
  [[nodiscard]] Value finish(const MetricState& state) const final;

  Function function_;
  Goal goal_;
  bool is_paired_ = false;
  std::vector<Accumulator> fields_;
};

}  // namespace kindling
