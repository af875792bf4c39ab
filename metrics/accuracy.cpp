#include <kindling/metrics/accuracy.hpp>

#include <ATen/ops/arange.h>
#include <ATen/ops/where.h>

#include <kindling/engine/detail/require.hpp>
#include <kindling/engine/loss.hpp>

namespace kindling {
namespace {

at::Tensor labels_of(const at::Tensor& scores, const at::Tensor& target) {
  if (scores.dim() < 2 || scores.size(1) < 2 || scores.sizes() == target.sizes()) {
    throw InputError("the prediction, of shape ", scores.sizes(),
                     ", does not hold a score per class for a target of shape ", target.sizes(),
                     "; for binary targets, declare Predictions::logits or Predictions::probabilities");
  }
  if (target.is_floating_point()) throw InputError("the target must hold integer labels, not ", target.scalar_type());
  return detail::labels_for(scores, target).to(at::kLong);
}

at::Tensor is_class(const at::Tensor& labels, int64_t classes) { return labels.clamp(0, classes - 1).eq(labels); }

}  // namespace

detail::HitRate::HitRate(std::string name, std::optional<int64_t> ignore_index)
    : Metric(std::move(name), {"prediction", "target"}), ignore_index_(ignore_index) {}

void detail::HitRate::count(MetricState& state, const at::Tensor& hits, const at::Tensor& valid,
                            const at::Tensor& target) const {
  if (ignore_index_) {
    const at::Tensor counted = target.ne(*ignore_index_);
    state.add(hits_, hits.logical_and(counted).sum());
    state.add(valid_, valid.logical_and(counted).sum());
    state.add(samples_, counted.sum());
  } else {
    state.add(hits_, hits.sum());
    state.add(valid_, valid.sum());
    state.add(samples_, target.numel());
  }
}

Value detail::HitRate::finish(const MetricState& state) const {
  if (const double invalid = state.number(samples_) - state.number(valid_); invalid > 0) {
    throw InputError(name(), ": ", static_cast<int64_t>(invalid), " of the targets were not among the prediction's ",
                     "classes, which count from 0; to leave a label out, set ignore_index");
  }
  return mean(state, hits_, samples_);
}

Accuracy::Accuracy(const AccuracyOptions& options)
    : HitRate("Accuracy", options.ignore_index), predictions_(options.predictions) {}

void Accuracy::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const at::Tensor& prediction = inputs[0];
  if (predictions_ != Predictions::classes) {
    const at::Tensor target = detail::shaped_like(prediction, inputs[1]);
    const at::Tensor positive = prediction.gt(predictions_ == Predictions::logits ? 0 : 0.5);
    count(state, positive.eq(target), target.eq(0).logical_or_(target.eq(1)), target);
  } else if (prediction.is_floating_point()) {
    const at::Tensor labels = labels_of(prediction, inputs[1]);
    count(state, prediction.argmax(1).eq(labels), is_class(labels, prediction.size(1)), labels);
  } else {
    const at::Tensor labels = detail::shaped_like(prediction, inputs[1]);
    count(state, prediction.eq(labels), labels.ge(0), labels);
  }
}

TopKAccuracy::TopKAccuracy(int64_t k, const TopKOptions& options)
    : HitRate("TopKAccuracy", options.ignore_index), k_(k) {
  detail::require_at_least("k", k, 1);
}

void TopKAccuracy::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const at::Tensor labels = labels_of(inputs[0], inputs[1]);
  const at::Tensor scores = inputs[0].movedim(1, -1);
  const int64_t classes = scores.size(-1);
  // An index out of range would end the process on a GPU.
  const at::Tensor index = labels.clamp(0, classes - 1).unsqueeze(-1);
  const at::Tensor own = scores.gather(-1, index);
  // Counting the classes that rank lower is cheaper than a sort, and a NaN ranks above nothing.
  const at::Tensor lower = at::where(at::arange(classes, index.options()).gt(index), scores.le(own), scores.lt(own));
  count(state, lower.sum(-1).ge(classes - k_), is_class(labels, classes), labels);
}

}  // namespace kindling
