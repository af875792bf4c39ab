#include <kindling/metrics/generative.hpp>

#include <cmath>

#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_cholesky_ex.h>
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

// For each covariance A, a matrix R with A = R R'. Cholesky's is much quicker to find, but needs a full rank.
at::Tensor roots_of(const at::Tensor& covariances) {
  if (const auto [roots, faults] = at::linalg_cholesky_ex(covariances); !faults.any().item<bool>()) return roots;
  const auto [values, vectors] = at::linalg_eigh(covariances);
  return vectors.mul(values.clamp_min(0).sqrt().unsqueeze(1));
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
  absorb_means(state, state[rows_].new_full({}, both.size(1)), means, deviations);
}

void FrechetInceptionDistance::combine(MetricState& state, const MetricState& other) const {
  absorb_means(state, other[rows_], other[means_], other[means_].slice(1, 0, 0));
  state[spreads_].add_(other[spreads_]);
}

// Chan's update. The shift of the means counts as one more deviation, so the spreads are passed over once.
void FrechetInceptionDistance::absorb_means(MetricState& state, const at::Tensor& rows, const at::Tensor& means,
                                            const at::Tensor& deviations) const {
  const at::Tensor shift = means.sub(state.shaped(means_, means.sizes()));
  const at::Tensor old_rows = state[rows_].to(at::kDouble);
  const at::Tensor share = rows.div(old_rows.add(rows));
  const at::Tensor all = at::cat({deviations, shift.mul(old_rows.mul(share).sqrt_())}, 1);
  state.shaped(spreads_, {2, means.size(2), means.size(2)}).baddbmm_(all.mT(), all);
  state[means_].addcmul_(shift, share);
  state.add(rows_, rows);
}

Value FrechetInceptionDistance::finish(const MetricState& state) const {
  const at::Tensor covariances = state[spreads_].div(state.number(rows_) - 1);
  if (!covariances.isfinite().all().item<bool>()) return NAN;
  // With A = R R' and B = S S', the trace of the root of A B is the sum of the singular values of R' S.
  const at::Tensor roots = roots_of(covariances);
  const at::Tensor overlap = at::linalg_svdvals(roots[0].t().mm(roots[1])).sum();
  const at::Tensor& means = state[means_];
  return Value(means[0].sub(means[1]).square().sum().add(roots.square().sum()).sub(overlap, 2).clamp_min(0));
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
