#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <vector>

#include <kindling/engine/metric/metric.hpp>

namespace kindling {

/// A function of other metrics' values. It keeps its own state for each of those metrics, so they need not be added to
/// an engine, and any that are added are unaffected. It reads their inputs, and has the first metric's window.
class DerivedMetric : public Metric {
 public:
  using Function = std::function<Value(const std::vector<Value>& values)>;

  DerivedMetric(const std::vector<SharedMetric>& parts, Function function, Goal goal = Goal::minimize);

  [[nodiscard]] Goal goal() const override { return goal_; }
  [[nodiscard]] Window window() const override { return parts_.front().metric->window(); }
  [[nodiscard]] bool capturable() const override;

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const override;
  void combine(MetricState& state, const MetricState& other) const override;
  [[nodiscard]] Value finish(const MetricState& state) const override;

  std::vector<Part> parts_;
  /// For each part, where its inputs are among ours.
  std::vector<std::vector<size_t>> places_;
  Function function_;
  Goal goal_;
};

namespace detail {

struct Operand {
  Operand(double constant) : number(constant) {}
  template <std::convertible_to<SharedMetric> M>
  Operand(M&& given)
      : metric(SharedMetric(std::forward<M>(given))) {}  // NOLINT(bugprone-forwarding-reference-overload)

  std::shared_ptr<Metric> metric;
  double number = 0;
};

DerivedMetric arithmetic(const Operand& left, char sign, const Operand& right);

template <class A, class B>
concept MetricOperands = (std::convertible_to<A, SharedMetric> &&
                          (std::convertible_to<B, SharedMetric> || std::is_arithmetic_v<std::remove_cvref_t<B>>)) ||
                         (std::is_arithmetic_v<std::remove_cvref_t<A>> && std::convertible_to<B, SharedMetric>);

}  // namespace detail

// Arithmetic on metrics and numbers, element by element: `2 * PrecisionScore() * RecallScore()`. The goal is that of
// the first metric, and the opposite where that is subtracted from a number or divides one.
template <class A, class B>
  requires detail::MetricOperands<A, B>
DerivedMetric operator+(A&& left, B&& right) {
  return detail::arithmetic(std::forward<A>(left), '+', std::forward<B>(right));
}
template <class A, class B>
  requires detail::MetricOperands<A, B>
DerivedMetric operator-(A&& left, B&& right) {
  return detail::arithmetic(std::forward<A>(left), '-', std::forward<B>(right));
}
template <class A, class B>
  requires detail::MetricOperands<A, B>
DerivedMetric operator*(A&& left, B&& right) {
  return detail::arithmetic(std::forward<A>(left), '*', std::forward<B>(right));
}
template <class A, class B>
  requires detail::MetricOperands<A, B>
DerivedMetric operator/(A&& left, B&& right) {
  return detail::arithmetic(std::forward<A>(left), '/', std::forward<B>(right));
}

}  // namespace kindling
