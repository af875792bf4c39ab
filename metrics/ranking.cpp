#include <kindling/metrics/ranking.hpp>

#include <limits>

#include <ATen/ops/arange.h>

#include <kindling/engine/base/detail/require.hpp>
#include <kindling/engine/base/loss.hpp>
#include <kindling/metrics/detail/sorting.hpp>

namespace kindling {
namespace {

at::Tensor ranks_like(const at::Tensor& top) { return at::arange(1, top.size(1) + 1, top.options()); }

}  // namespace

detail::RankingMetric::RankingMetric(std::string name, int64_t k, const RankingOptions& options)
    : MeanMetric(std::move(name), {"prediction", "target"},
                 "targets were negative, NaN, or an item index that is out of range"),
      k_(k),
      options_(options) {
  require_at_least("k", k, 1);
}

MeanMetric::Terms detail::RankingMetric::terms(const MetricInputs& inputs) const {
  const at::Tensor& scores = inputs[0];
  const bool names_item = scores.sizes() != inputs[1].sizes();
  if (scores.dim() != 2 || (names_item && inputs[1].is_floating_point())) {
    throw InputError("expected scores [queries, items], and relevances of that shape or an integer per query, but the ",
                     "prediction has shape ", scores.sizes(), " and the target is ", inputs[1].scalar_type(),
                     " of shape ", inputs[1].sizes());
  }
  const at::Tensor order = top_places(scores, k_);
  at::Tensor top;
  at::Tensor all;
  if (names_item) {  // Where the one relevant item is among all does not matter, and nor do the many others.
    const at::Tensor item = labels_for(scores, inputs[1]).unsqueeze(1);
    top = order.eq(item).to(at::kDouble);
    all = top.new_zeros(top.sizes());
    all.slice(1, 0, 1).copy_(item.to(at::kLong).clamp(0, scores.size(1) - 1).eq(item));
  } else {
    all = inputs[1].to(at::kDouble);
    top = all.gather(1, order);
  }
  const at::Tensor has_relevant = all.gt(0).any(1);
  const at::Tensor values = score(top, all).where(has_relevant, 0);
  return {values.masked_fill_(scores.amax(1).isnan(), std::numeric_limits<double>::quiet_NaN()),
          options_.skip_empty ? has_relevant : at::Tensor(), (names_item ? has_relevant : all.ge(0)).logical_not()};
}

at::Tensor HitRate::score(const at::Tensor& top, const at::Tensor& /*all*/) const { return top.amax(1).sign(); }

at::Tensor PrecisionAtK::score(const at::Tensor& top, const at::Tensor& /*all*/) const {
  return top.sign().sum(1).div(k());
}

at::Tensor RecallAtK::score(const at::Tensor& top, const at::Tensor& all) const {
  return top.sign().sum(1).div(all.sign().sum(1));
}

at::Tensor MeanReciprocalRank::score(const at::Tensor& top, const at::Tensor& /*all*/) const {
  return top.sign().div(ranks_like(top)).amax(1);
}

at::Tensor Ndcg::score(const at::Tensor& top, const at::Tensor& all) const {
  const at::Tensor discounts = ranks_like(top).add_(1).log2_();
  return top.div(discounts).sum(1).div(std::get<0>(all.topk(top.size(1), 1)).div(discounts).sum(1));
}

}  // namespace kindling
