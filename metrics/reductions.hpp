#pragma once

#include <kindling/metrics/mean_metric.hpp>

/// Metrics of all the elements of one field.
namespace kindling {

namespace detail {

class Reduction : public Metric {
 protected:
  Reduction(std::string name, std::string field, Merge rule)
      : Metric(std::move(name), {std::move(field)}), rule_(rule) {}

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const final;
  [[nodiscard]] Value finish(const MetricState& state) const final { return state.number(result_); }

  Merge rule_;
  Accumulator result_ = declare("result", {.merge = rule_});
};

}  // namespace detail

/// In float64, and so exact for whole numbers up to 2^53.
struct Sum : detail::Reduction {
  explicit Sum(std::string field = "value") : Reduction("Sum", std::move(field), Merge::sum) {}
};

/// NaN if any is.
struct Minimum : detail::Reduction {
  explicit Minimum(std::string field = "value") : Reduction("Minimum", std::move(field), Merge::min) {}
};

/// NaN if any is.
struct Maximum : detail::Reduction {
  explicit Maximum(std::string field = "value") : Reduction("Maximum", std::move(field), Merge::max) {}
};

/// A negative value is an error.
class GeometricMean : public MeanMetric {
 public:
  explicit GeometricMean(std::string field = "value")
      : MeanMetric("GeometricMean", {std::move(field)}, "values were negative") {}

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const override;
  [[nodiscard]] double from_mean(double mean) const override;
};

}  // namespace kindling
