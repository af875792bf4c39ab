#pragma once

#include <string>
#include <vector>

#include <kindling/engine/metric/metric.hpp>

namespace kindling {

/// A base for a metric that is the mean of one term per sample or per element. A subclass gives the terms.
class MeanMetric : public Metric {
 protected:
  struct Terms {
    Terms(at::Tensor terms, at::Tensor mask = {}, at::Tensor bad = {})
        : values(std::move(terms)), counted(std::move(mask)), is_bad(std::move(bad)) {}

    at::Tensor values;
    /// If it is defined: the mask of the values that count.
    at::Tensor counted;
    /// If it is defined: a mask of invalid values, of any shape. Any true element makes `compute()` fail.
    at::Tensor is_bad;
    /// If it is set: `values` holds sums already, of that many terms in all.
    std::optional<int64_t> count;
  };

  /// `fault` describes an invalid value for the error message, as in "targets were negative".
  explicit MeanMetric(std::string name, std::vector<std::string> inputs = {"prediction", "target"},
                      std::string fault = {})
      : Metric(std::move(name), std::move(inputs)), fault_(std::move(fault)) {}

  [[nodiscard]] virtual Terms terms(const MetricInputs& inputs) const = 0;
  /// The metric's value, from the mean.
  [[nodiscard]] virtual double from_mean(double mean) const { return mean; }

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const final;
  [[nodiscard]] Value finish(const MetricState& state) const final;

  std::string fault_;
  Accumulator total_ = declare("total");
  Accumulator terms_ = declare_count("terms");
  Accumulator faults_ = declare_count("faults");
};

}  // namespace kindling
