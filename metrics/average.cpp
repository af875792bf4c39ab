#include <kindling/metrics/average.hpp>

#include <ATen/ops/where.h>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {
namespace {

// Whether the one input is a mean over the output's `count()`.
bool has_count(const MetricInputs& inputs) {
  return inputs.count.defined() && inputs[0].dim() == 0 && inputs[0].device() == inputs.count.device();
}

}  // namespace

Average::Average(std::string field, AverageOptions options)
    : Metric("Average", {std::move(field)}), options_(options) {}

void Average::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const Field& field = *inputs.fields[0];
  const bool is_mean = field.number || field.tensor.dim() == 0;
  const int64_t elements = is_mean ? inputs.samples : field.tensor.numel();
  if (elements == 0) return;
  if (has_count(inputs)) {
    const at::Tensor weight = options_.weighting == Weighting::samples ? inputs.count : inputs.count.clamp_max(1);
    state[total_].addcmul_(field.tensor, weight);
    state.add(weight_, weight);
    return;
  }
  const int64_t weight = options_.weighting == Weighting::samples ? elements : 1;
  const auto scale = static_cast<double>(weight);
  if (field.number) {
    state.add(total_, *field.number * scale);
  } else if (is_mean) {
    state.add(total_, field.tensor, scale);
  } else {
    state.add(total_, field.tensor.sum(at::kDouble), scale / static_cast<double>(elements));
  }
  state.add(weight_, weight);
}

Loss::Loss(LossFunction loss) : Metric("Loss", {"prediction", "target"}), loss_(std::move(loss)) {
  if (!loss_) throw InputError("Loss needs a loss function");
}

void Loss::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const auto [loss, count] = detail::counted_loss(loss_, inputs[0], inputs[1]);
  if (loss.dim() != 0) throw InputError("the loss function must return the batch's mean, not shape ", loss.sizes());
  if (count.defined()) {
    state[total_].addcmul_(loss, count);
    state.add(samples_, count);
  } else {
    state.add(total_, loss, static_cast<double>(inputs.samples));
    state.add(samples_, inputs.samples);
  }
}

RunningAverage::RunningAverage(std::string field, RunningAverageOptions options)
    : Metric("RunningAverage", {std::move(field)}), options_(options) {
  detail::require_fraction("decay", options.decay);
}

void RunningAverage::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const at::Tensor value = inputs[0].dim() == 0 ? inputs[0].to(at::kDouble) : inputs[0].to(at::kDouble).mean();
  const at::Tensor& streams = state[streams_];
  const at::Tensor blended = state[total_].div(streams).mul_(options_.decay).add_(value, 1 - options_.decay);
  const at::Tensor next = at::where(streams.gt(0), blended, value);
  if (has_count(inputs)) {
    const at::Tensor counts = inputs.count.gt(0);
    state[total_].copy_(at::where(counts, next, state[total_]));
    streams.masked_fill_(counts, 1);
  } else {
    state[total_].copy_(next);
    streams.fill_(1);
  }
}

}  // namespace kindling
