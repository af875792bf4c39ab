#include <kindling/metrics/regression.hpp>

#include <cmath>

#include <ATen/ScalarOps.h>

#include <kindling/engine/base/loss.hpp>
#include <kindling/metrics/detail/host_sums.hpp>
#include <kindling/metrics/detail/paired.hpp>

namespace kindling {

using detail::Paired;

namespace {

// `of_error` does to a number what `of_errors` does to a tensor.
template <class Terms>
Terms error_terms(const MetricInputs& inputs, const auto& of_error, const auto& of_errors) {
  if (!inputs[0].is_cpu()) return of_errors(Paired(inputs).error());
  const auto [sum] = detail::sums_on_host<1>(inputs[0], detail::shaped_like(inputs[0], inputs[1]),
                                             [&](auto one, auto other) { return std::array{of_error(one - other)}; });
  Terms terms(at::scalar_to_tensor(sum));
  terms.count = inputs[0].numel();
  return terms;
}

template <class Terms>
Terms squared_errors(const MetricInputs& inputs) {
  return error_terms<Terms>(
      inputs, [](auto error) { return error * error; }, [](const at::Tensor& errors) { return errors.square_(); });
}

}  // namespace

MeanMetric::Terms MeanError::terms(const MetricInputs& inputs) const { return Paired(inputs).error(); }

MeanMetric::Terms MeanAbsoluteError::terms(const MetricInputs& inputs) const {
  return error_terms<Terms>(
      inputs, [](auto error) { return error < 0 ? -error : error; },
      [](const at::Tensor& errors) { return errors.abs_(); });
}

MeanMetric::Terms MeanSquaredError::terms(const MetricInputs& inputs) const { return squared_errors<Terms>(inputs); }

MeanMetric::Terms RootMeanSquaredError::terms(const MetricInputs& inputs) const {
  return squared_errors<Terms>(inputs);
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
