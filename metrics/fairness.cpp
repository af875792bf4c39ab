#include <kindling/metrics/fairness.hpp>

#include <cmath>
#include <span>

#include <ATen/ops/stack.h>

#include <kindling/metrics/detail/sample_metric.hpp>
#include <kindling/metrics/detail/sorting.hpp>

namespace kindling {
namespace {

std::vector<std::string> inputs_with_group(const Metric& metric) {
  std::vector<std::string> names = metric.inputs();
  names.emplace_back("group");
  return names;
}

// A counting sort, for groups that are numbered from 0.
std::vector<at::Tensor> rows_of_each(const at::Tensor& groups) {
  std::vector<at::Tensor> rows;
  std::vector<int64_t*> ends;
  for (const at::Tensor& size : groups.bincount().unbind())
    ends.push_back(rows.emplace_back(groups.new_empty({size.item<int64_t>()})).data_ptr<int64_t>());
  for (int64_t row = 0; const int64_t group : std::span(groups.const_data_ptr<int64_t>(), groups.numel()))
    *ends[group]++ = row++;
  return rows;
}

}  // namespace

void SelectionRate::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const at::Tensor& scores = inputs[0];
  if (scores.dim() < 1 || scores.dim() > 2 || !scores.is_floating_point())
    throw InputError("expected scores [N, classes] or logits [N], but got ", scores.scalar_type(), ' ', scores.sizes());
  const bool is_binary = scores.numel() == scores.size(0);
  const at::Tensor chosen = is_binary ? scores.reshape({-1}).gt(0).to(at::kLong) : scores.argmax(1);
  const int64_t classes = is_binary ? 2 : scores.size(1);
  state.shaped(counts_, classes).scatter_add_(0, chosen, chosen.new_ones({}).expand_as(chosen));
  state.add(nans_, scores.amax().isnan());
}

Value SelectionRate::finish(const MetricState& state) const {
  const at::Tensor counts = state[counts_].to(at::kDouble);
  return Value(counts.div(state.number(nans_) > 0 ? NAN : counts.sum().item<double>()));
}

PerGroup::PerGroup(std::string name, const SharedMetric& metric)
    : Metric(std::move(name), inputs_with_group(*metric)),
      metric_(metric),
      are_floating_(declare("are_floating", {at::kLong, Merge::max, std::vector{std::ssize(inputs())}})) {
  for (size_t i = 0; i < inputs().size(); ++i) fields_.push_back(declare(std::to_string(i), {.merge = Merge::append}));
}

void PerGroup::accumulate(MetricState& state, const MetricInputs& inputs) const {
  detail::require_same_samples(inputs);
  if (const at::Tensor& groups = inputs[fields_.size() - 1]; groups.dim() == 0 || groups.numel() != groups.size(0))
    throw InputError("the group must be one number per sample, but has shape ", groups.sizes());
  for (int64_t i = 0; i < std::ssize(fields_); ++i) {
    state.append(fields_[i], inputs[i]);
    state[are_floating_][i].clamp_min_(inputs[i].is_floating_point() ? 1 : 0);
  }
}

Value PerGroup::finish(const MetricState& state) const {
  const at::Tensor places = detail::numbered(state[fields_.back()].flatten());
  std::vector<at::Tensor> values;
  for (const at::Tensor& rows : rows_of_each(places)) {
    Output own;
    for (int64_t i = 0; i + 1 < std::ssize(fields_); ++i) {
      const bool is_floating = state[are_floating_][i].item<bool>();
      own.set(
          {metric_->inputs()[i], state[fields_[i]].index_select(0, rows).to(is_floating ? at::kDouble : at::kLong)});
    }
    metric_->reset();
    metric_->update(own);
    values.push_back(metric_->compute().tensor().to(at::kDouble));
  }
  return Value(at::stack(values));
}

Value GroupDifference::finish(const MetricState& state) const {
  const at::Tensor values = PerGroup::finish(state).tensor();
  return Value(values.amax(0).sub(values.amin(0)).max());
}

}  // namespace kindling
