#include <kindling/metrics/generative.hpp>

#include <cmath>

#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/linalg_svdvals.h>
#include <ATen/ops/stack.h>

#include <kindling/metrics/detail/sample_metric.hpp>
#include <kindling/metrics/distributions.hpp>

namespace kindling {
namespace {

// [samples, values].
at::Tensor seen_by(const std::optional<Model>& model, const at::Tensor& samples) {
  if (!model) return samples.reshape({samples.size(0), -1});
  const EvaluationMode mode({model->module()});
  return (*model)(samples).reshape({samples.size(0), -1});
}

}  // namespace

void FrechetInceptionDistance::accumulate(MetricState& state, const MetricInputs& inputs) const {
  detail::require_same_samples(inputs);
  const at::Tensor generated = seen_by(features_, inputs[0]).to(at::kDouble);
  const at::Tensor real = seen_by(features_, inputs[1]).to(at::kDouble);
  if (generated.sizes() != real.sizes())
    throw InputError("a generated sample has ", generated.size(1), " features, but a real one has ", real.size(1));
  const at::Tensor both = at::stack({generated, real});
  const at::Tensor means = both.mean(1, /*keepdim=*/true);
  const at::Tensor deviations = both.sub(means);
  absorb(state, state[rows_].new_full({}, both.size(1)), means, deviations.mT().bmm(deviations));
}

void FrechetInceptionDistance::combine(MetricState& state, const MetricState& other) const {
  absorb(state, other[rows_], other[means_], other[spreads_]);
}

// Chan's update.
void FrechetInceptionDistance::absorb(MetricState& state, const at::Tensor& rows, const at::Tensor& means,
                                      const at::Tensor& spreads) const {
  const at::Tensor shift = means.sub(state.shaped(means_, means.sizes()));
  const at::Tensor old_rows = state[rows_].to(at::kDouble);
  const at::Tensor change = shift.mul(rows.div(old_rows.add(rows)));
  state.shaped(spreads_, spreads.sizes()).add_(spreads).addcmul_(shift.mT().mul(old_rows), change);
  state[means_].add_(change);
  state.add(rows_, rows);
}

Value FrechetInceptionDistance::finish(const MetricState& state) const {
  const at::Tensor covariances = state[spreads_].div(state.number(rows_) - 1);
  if (!covariances.isfinite().all().item<bool>()) return NAN;
  // With A = R R' and B = S S', the trace of the root of A B is the sum of the singular values of R' S.
  const auto [values, vectors] = at::linalg_eigh(covariances);
  const at::Tensor roots = vectors.mul(values.clamp_min(0).sqrt().unsqueeze(1));
  const at::Tensor overlap = at::linalg_svdvals(roots[0].t().mm(roots[1])).sum();
  const at::Tensor& means = state[means_];
  return Value(means[0].sub(means[1]).square().sum().add(values.sum()).sub(overlap, 2).clamp_min(0));
}

InceptionScore::InceptionScore(std::optional<Model> classifier)
    : Metric("InceptionScore", {"prediction"}),
      classifier_(std::move(classifier)),
      information_(include(std::make_shared<MutualInformation>())) {}

void InceptionScore::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const Field logits("", seen_by(classifier_, inputs[0]));
  information_.accumulate(state, {{&logits}, inputs.samples});
}

Value InceptionScore::finish(const MetricState& state) const { return std::exp(information_.finish(state).number()); }

}  // namespace kindling
