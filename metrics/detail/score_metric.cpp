#include <kindling/metrics/detail/score_metric.hpp>

#include <limits>

#include <ATen/ops/arange.h>

namespace kindling::detail {
namespace {

// For each class, log(p / (1 - p)). Unlike p, it does not round to the same value for all confident predictions.
at::Tensor log_odds(const at::Tensor& logits) {
  const auto [highest, winner] = logits.max(1, /*keepdim=*/true);
  const at::Tensor below = logits.sub(highest);
  const at::Tensor losers =
      below.scatter(1, winner, -std::numeric_limits<double>::infinity()).logsumexp(1, /*keepdim=*/true);
  return below.sub(losers.where(below.eq(0), losers.exp().sub(below.exp()).log1p_()));
}

}  // namespace

ScoreMetric::Scores ScoreMetric::scores_of(MetricState& state, const MetricInputs& inputs, bool may_stay_logits) const {
  const auto [prediction, target] = batch_of(inputs);
  if (prediction.dim() != 2) throw InputError("it needs scores, not labels");
  at::Tensor values = prediction.to(at::kDouble);
  if (predictions_ == Predictions::classes) values = may_stay_logits ? log_odds(values) : values.softmax(1);
  if (predictions_ == Predictions::binary_logits && !may_stay_logits) values = values.sigmoid();
  const at::Tensor is_nan = values.isnan();
  const bool were_logits = predictions_ == Predictions::classes || predictions_ == Predictions::binary_logits;
  const at::Tensor is_bad = were_logits ? is_nan.new_zeros(is_nan.sizes()) : values.lt(0).logical_or_(values.gt(1));
  if (is_binary()) {
    const at::Tensor counted = sift(state, target, 2, is_bad, is_nan);
    return {values.where(counted, 0), target.eq(1), counted};
  }
  const at::Tensor counted =
      sift(state, target, values.size(1), is_bad.any(1), is_nan.any(1)).unsqueeze(1).expand_as(values);
  return {values.where(counted, 0), target.unsqueeze(1).eq(at::arange(values.size(1), target.options())), counted};
}

at::Tensor ScoreMetric::bins_of(const at::Tensor& probabilities, int64_t bins) {
  return probabilities.mul(bins).to(at::kLong).clamp_(0, bins - 1);
}

}  // namespace kindling::detail
