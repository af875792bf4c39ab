#include <kindling/metrics/distributions.hpp>

#include <cmath>
#include <numbers>

#include <kindling/engine/base/loss.hpp>
#include <kindling/engine/kernels/cpu/detail/table.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>
#include <kindling/engine/kernels/simd/detail/softmax.hpp>
#include <kindling/metrics/detail/paired.hpp>
#include <kindling/metrics/detail/pieces.hpp>

namespace kindling {
namespace {

at::Tensor log_probabilities(const at::Tensor& logits) {
  if (logits.dim() < 2 || !logits.is_floating_point())
    throw InputError("expected logits [N, classes, ...], but got ", logits.scalar_type(), " of shape ", logits.sizes());
  return logits.to(at::kDouble).log_softmax(1);
}

// The mean of `values` under a distribution. What has no probability adds nothing, even if it is infinite.
at::Tensor expectation(const at::Tensor& log_p, const at::Tensor& values) {
  return log_p.exp().mul_(values).masked_fill_(log_p.isneginf(), 0).sum(1);
}

}  // namespace

MeanMetric::Terms Entropy::terms(const MetricInputs& inputs) const {
  const at::Tensor log_p = log_probabilities(inputs[0]);
  return expectation(log_p, log_p.neg());
}

MeanMetric::Terms KlDivergence::terms(const MetricInputs& inputs) const {
  const auto [prediction, target] = detail::Paired(inputs);
  const at::Tensor log_p = log_probabilities(target);
  return expectation(log_p, log_p.sub(log_probabilities(prediction)));
}

MeanMetric::Terms JsDivergence::terms(const MetricInputs& inputs) const {
  const auto [prediction, target] = detail::Paired(inputs);
  const at::Tensor log_p = log_probabilities(target);
  const at::Tensor log_q = log_probabilities(prediction);
  const at::Tensor log_mean = log_p.logaddexp(log_q).sub_(std::numbers::ln2);
  return expectation(log_p, log_p.sub(log_mean)).add_(expectation(log_q, log_q.sub(log_mean))).div_(2);
}

void MutualInformation::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const at::Tensor log_p = log_probabilities(inputs[0]).movedim(1, -1).flatten(0, -2);
  state.add(entropy_, expectation(log_p, log_p.neg()).sum());
  state.add(count_, log_p.size(0));
  state.shaped(probabilities_, log_p.size(1)).add_(log_p.exp().sum(0));
}

Value MutualInformation::finish(const MetricState& state) const {
  const at::Tensor log_mean = state[probabilities_].div(state.number(count_)).log().unsqueeze(0);
  return Value(expectation(log_mean, log_mean.neg()).sum().sub(mean(state, entropy_, count_)).clamp_min(0));
}

namespace {

// A vocabulary's logits are too large to be copied as float64.
at::Tensor surprise_at(const at::Tensor& scores, const at::Tensor& labels) {
  const bool has_long_rows = scores.dim() == 2 && scores.size(1) >= detail::simd::fewest_classes;
  if (has_long_rows && detail::is_plain(scores) && !detail::kernels::all_entries().empty())
    return detail::kernels::run("kindling::cross_entropy_of_rows", {scores, labels}).front();
  const at::ScalarType dtype = c10::promoteTypes(scores.scalar_type(), at::kFloat);
  return detail::joined_over_pieces(scores, 1 << 17, [&](int64_t first, int64_t end) {
    const at::Tensor log_p = scores.slice(0, first, end).log_softmax(1, dtype);
    return log_p.gather(1, labels.slice(0, first, end).unsqueeze(1)).squeeze(1).neg();
  });
}

}  // namespace

MeanMetric::Terms Perplexity::terms(const MetricInputs& inputs) const {
  if (inputs[1].is_floating_point())
    throw InputError("the target must hold integer labels, not ", inputs[1].scalar_type());
  const auto [scores, labels] =
      detail::as_rows_if_classes_last(inputs[0], detail::labels_for(inputs[0], inputs[1]).to(at::kLong));
  const at::Tensor index = labels.clamp(0, scores.size(1) - 1);
  const at::Tensor surprise = surprise_at(scores, index);
  if (!options_.ignore_index) return {surprise, {}, index.ne(labels)};
  const at::Tensor counted = labels.ne(*options_.ignore_index);
  return {surprise, counted, index.ne(labels).logical_and_(counted)};
}

double Perplexity::from_mean(double mean) const { return std::exp(mean); }

}  // namespace kindling
