#include <kindling/metrics/epoch_metric.hpp>

#include <kindling/metrics/detail/paired.hpp>
#include <kindling/metrics/mean_metric.hpp>

namespace kindling {

EpochMetric::EpochMetric(Function function, EpochMetricOptions options)
    : Metric(std::move(options.name), std::move(options.inputs)), function_(std::move(function)), goal_(options.goal) {
  if (!function_ || inputs().empty()) throw InputError("an EpochMetric needs a function and an input");
  for (size_t i = 0; i < inputs().size(); ++i) fields_.push_back(declare(std::to_string(i), {.merge = Merge::append}));
}

EpochMetric::EpochMetric(std::string name, Goal goal, Function function)
    : EpochMetric(std::move(function), {.goal = goal, .name = std::move(name)}) {
  is_paired_ = true;
}

void EpochMetric::accumulate(MetricState& state, const MetricInputs& inputs) const {
  if (is_paired_) {
    const auto [prediction, target] = detail::Paired(inputs).by_rows();
    state.append(fields_[0], prediction);
    state.append(fields_[1], target);
    return;
  }
  for (size_t i = 0; i < fields_.size(); ++i) state.append(fields_[i], inputs[i]);
}

Value EpochMetric::finish(const MetricState& state) const {
  std::vector<at::Tensor> fields;
  fields.reserve(fields_.size());
  for (const Accumulator field : fields_) fields.push_back(state[field]);
  return function_(fields);
}

}  // namespace kindling
