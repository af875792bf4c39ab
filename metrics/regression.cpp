#include <kindling/metrics/regression.hpp>

#include <cmath>

#include <kindling/metrics/detail/paired.hpp>

namespace kindling {

using detail::Paired;

MeanMetric::Terms MeanError::terms(const MetricInputs& inputs) const { return Paired(inputs).error(); }

MeanMetric::Terms MeanAbsoluteError::terms(const MetricInputs& inputs) const { return Paired(inputs).error().abs_(); }

MeanMetric::Terms MeanSquaredError::terms(const MetricInputs& inputs) const { return Paired(inputs).error().square_(); }

MeanMetric::Terms RootMeanSquaredError::terms(const MetricInputs& inputs) const {
  return Paired(inputs).error().square_();
}

double RootMeanSquaredError::from_mean(double mean) const { return std::sqrt(mean); }

MeanMetric::Terms MeanSquaredLogError::terms(const MetricInputs& inputs) const {
  const auto [prediction, target] = Paired(inputs);
  return {prediction.log1p().sub_(target.log1p()).square_(), {}, prediction.minimum(target).le(-1)};
}

MeanMetric::Terms MeanAbsolutePercentageError::terms(const MetricInputs& inputs) const {
  const Paired pairs(inputs);
  return {pairs.error().div_(pairs.target).abs_(), {}, pairs.target.eq(0)};
}

MeanMetric::Terms SymmetricMeanAbsolutePercentageError::terms(const MetricInputs& inputs) const {
  const Paired pairs(inputs);
  const at::Tensor size = pairs.prediction.abs().add_(pairs.target.abs());
  return pairs.error().abs_().mul_(2).div_(size).where(size.ne(0), 0);
}

MeanMetric::Terms CosineSimilarity::terms(const MetricInputs& inputs) const {
  const auto [prediction, target] = Paired(inputs).by_rows();
  const at::Tensor lengths = prediction.norm(2, 1).mul_(target.norm(2, 1));
  return prediction.mul(target).sum(1).div_(lengths).where(lengths.ne(0), 0);
}

MeanPairwiseDistance::MeanPairwiseDistance(double p) : MeanMetric("MeanPairwiseDistance"), p_(p) {
  if (!(p > 0)) throw InputError("p must be above 0, not ", p);
}

MeanMetric::Terms MeanPairwiseDistance::terms(const MetricInputs& inputs) const {
  return Paired(inputs).by_rows().error().norm(p_, 1);
}

MeanMetric::Terms FractionalBias::terms(const MetricInputs& inputs) const {
  const Paired pairs(inputs);
  const at::Tensor sum = pairs.prediction.add(pairs.target);
  return pairs.error().mul_(-2).div_(sum).where(sum.ne(0), 0);
}

MeanMetric::Terms MeanNormalizedBias::terms(const MetricInputs& inputs) const {
  const Paired pairs(inputs);
  return {pairs.error().neg_().div_(pairs.target), {}, pairs.target.eq(0)};
}

MeanMetric::Terms GeometricMeanAbsoluteError::terms(const MetricInputs& inputs) const {
  return Paired(inputs).error().abs_().log_();
}

double GeometricMeanAbsoluteError::from_mean(double mean) const { return std::exp(mean); }

void MaximumError::accumulate(MetricState& state, const MetricInputs& inputs) const {
  state[largest_].copy_(state[largest_].maximum(Paired(inputs).error().abs_().amax()));
}

}  // namespace kindling
