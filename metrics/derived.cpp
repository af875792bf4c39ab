#include <kindling/metrics/derived.hpp>

#include <algorithm>

namespace kindling {
namespace {

std::vector<std::string> inputs_of_all(const std::vector<SharedMetric>& parts) {
  if (parts.empty()) throw InputError("a DerivedMetric needs a metric");
  std::vector<std::string> all;
  for (const SharedMetric& part : parts) {
    for (const std::string& input : part->inputs()) {
      if (std::ranges::count(all, input) == 0) all.push_back(input);
    }
  }
  return all;
}

}  // namespace

DerivedMetric::DerivedMetric(const std::vector<SharedMetric>& parts, Function function, Goal goal)
    : Metric("DerivedMetric", inputs_of_all(parts)), function_(std::move(function)), goal_(goal) {
  if (!function_) throw InputError("a DerivedMetric needs a function");
  for (const SharedMetric& part : parts) {
    parts_.push_back(include(part));
    std::vector<size_t>& places = places_.emplace_back();
    for (const std::string& input : part->inputs())
      places.push_back(std::ranges::find(inputs(), input) - inputs().begin());
  }
}

bool DerivedMetric::capturable() const {
  return std::ranges::all_of(parts_, [](const Part& part) { return part.metric->capturable(); });
}

void DerivedMetric::accumulate(MetricState& state, const MetricInputs& inputs) const {
  for (size_t i = 0; i < parts_.size(); ++i) {
    MetricInputs own{.fields = {}, .samples = inputs.samples, .count = inputs.count};
    for (const size_t place : places_[i]) own.fields.push_back(inputs.fields[place]);
    parts_[i].accumulate(state, own);
  }
}

void DerivedMetric::combine(MetricState& state, const MetricState& other) const {
  for (const Part& part : parts_) part.combine(state, other);
}

Value DerivedMetric::finish(const MetricState& state) const {
  std::vector<Value> values;
  values.reserve(parts_.size());
  for (const Part& part : parts_) values.push_back(part.finish(state));
  return function_(values);
}

DerivedMetric detail::arithmetic(const Operand& left, char sign, const Operand& right) {
  std::vector<SharedMetric> parts;
  if (left.metric) parts.emplace_back(left.metric);
  if (right.metric) parts.emplace_back(right.metric);
  const auto apply = [left, sign, right](const std::vector<Value>& values) {
    const at::Tensor a = (left.metric ? values.front() : Value(left.number)).tensor().to(at::kDouble);
    const at::Tensor b = (right.metric ? values.back() : Value(right.number)).tensor();
    return Value(sign == '+' || sign == '-' ? a.add(b, sign == '+' ? 1 : -1) : (sign == '*' ? a.mul(b) : a.div(b)));
  };
  const bool negates = (sign == '*' || sign == '/') && std::min(left.number, right.number) < 0;
  const bool turns = (!left.metric && (sign == '-' || sign == '/')) != negates;
  return {parts, apply, (parts.front()->goal() == Goal::maximize) != turns ? Goal::maximize : Goal::minimize};
}

}  // namespace kindling
