#include <kindling/metrics/detail/classifier_metric.hpp>

#include <limits>

#include <ATen/ops/stack.h>

#include <kindling/engine/base/loss.hpp>

namespace kindling::detail {
namespace {

at::Tensor whole_numbers(const at::Tensor& values) {
  if (values.scalar_type() == at::kLong) return values;
  const at::Tensor whole = values.to(at::kLong);
  return values.is_floating_point() ? whole.where(whole.eq(values), std::numeric_limits<int64_t>::max()) : whole;
}

// [N, K, ...] as [rows, K].
at::Tensor by_rows(const at::Tensor& values) {
  if (values.dim() == 2) return values;
  return values.dim() < 2 ? values.reshape({-1, 1}) : values.movedim(1, -1).reshape({-1, values.size(1)});
}

at::Tensor as_vector(const at::Tensor& values) { return values.dim() == 1 ? values : values.reshape({-1}); }

}  // namespace

ClassifierMetric::ClassifierMetric(std::string name, Predictions predictions, std::optional<int64_t> ignore_index)
    : Metric(std::move(name), {"prediction", "target"}), predictions_(predictions), ignore_index_(ignore_index) {}

ClassifierBatch ClassifierMetric::batch_of(const MetricInputs& inputs) const {
  const at::Tensor& prediction = inputs[0];
  const at::Tensor& target = inputs[1];
  if (is_binary()) return {by_rows(prediction), by_rows(whole_numbers(shaped_like(prediction, target)))};
  if (!prediction.is_floating_point())
    return {as_vector(whole_numbers(prediction)), as_vector(whole_numbers(shaped_like(prediction, target)))};
  if (prediction.dim() < 2 || prediction.size(1) < 2 || prediction.sizes() == target.sizes()) {
    throw InputError("the prediction, of shape ", prediction.sizes(),
                     ", does not hold a score per class for a target of shape ", target.sizes(),
                     "; for binary targets, declare Predictions::binary_logits or Predictions::binary_probabilities");
  }
  if (target.is_floating_point()) throw InputError("the target must hold integer labels, not ", target.scalar_type());
  return {by_rows(prediction), as_vector(whole_numbers(labels_for(prediction, target)))};
}

at::Tensor ClassifierMetric::sift(MetricState& state, const at::Tensor& target, int64_t classes,
                                  const at::Tensor& is_bad, const at::Tensor& is_nan) const {
  at::Tensor faults = at::stack({target.clamp(0, classes - 1).ne(target), is_bad, is_nan});
  at::Tensor counted = faults.any(0).logical_not_();
  if (ignore_index_) {
    const at::Tensor kept = target.ne(*ignore_index_);
    faults.logical_and_(kept);
    counted.logical_and_(kept);
  }
  state[faults_].add_(faults.flatten(1).sum(1));
  return counted;
}

void ClassifierMetric::require_samples(const at::Tensor& count) const {
  if (!count.any().item<bool>()) throw EmptyMetric(name(), " has seen no sample that counts since it was last reset");
}

Value ClassifierMetric::finish(const MetricState& state) const {
  const auto* faults = state[faults_].const_data_ptr<int64_t>();
  if (faults[bad_target] > 0) {
    throw InputError(name(), ": ", faults[bad_target],
                     " of the targets were not among the prediction's classes, which ",
                     "count from 0; to leave a label out, set ignore_index");
  }
  if (faults[bad_prediction] > 0) {
    throw InputError(
        name(), ": ", faults[bad_prediction], " of the predictions were ",
        predictions_ == Predictions::classes ? "labels that are no class" : "not between 0 and 1, as declared");
  }
  if (faults[nan_prediction] == 0) return Value(score(state));
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  try {
    return Value(score(state).to(at::kDouble).mul(nan));
  } catch (const EmptyMetric&) {
    return nan;
  }
}

}  // namespace kindling::detail
