#include <kindling/metrics/detection.hpp>

#include <algorithm>
#include <cmath>
#include <map>

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {
namespace {

at::Tensor area_between(const at::Tensor& top_left, const at::Tensor& bottom_right) {
  return bottom_right.sub(top_left).clamp_min_(0).prod(-1);
}

at::Tensor area_of(const at::Tensor& boxes) { return area_between(boxes.narrow(-1, 0, 2), boxes.narrow(-1, 2, 2)); }

// [images, detections, true boxes]. For a crowd, it is the share of the detection that lies in it.
at::Tensor overlaps_of(const at::Tensor& detections, const at::Tensor& truths, const at::Tensor& is_crowd) {
  const at::Tensor a = detections.unsqueeze(2);
  const at::Tensor b = truths.unsqueeze(1);
  const at::Tensor common =
      area_between(a.narrow(3, 0, 2).maximum(b.narrow(3, 0, 2)), a.narrow(3, 2, 2).minimum(b.narrow(3, 2, 2)));
  const at::Tensor either = area_of(a).where(is_crowd.unsqueeze(1), area_of(a).add(area_of(b)).sub_(common));
  return common.div(either).nan_to_num_(0);
}

// From the highest score down, each detection takes the free true box that it overlaps most, and one that counts before
// one that does not. Returns [images, detections, thresholds]: 1 for the former, -1 for the latter, and 0 for none.
at::Tensor match_greedily(const at::Tensor& overlaps, const at::Tensor& counts, const at::Tensor& is_crowd,
                          const std::vector<double>& thresholds) {
  const at::Tensor places = at::arange(overlaps.size(2), overlaps.options().dtype(at::kLong));
  std::vector<at::Tensor> passes;
  passes.reserve(thresholds.size());
  for (const double threshold : thresholds) passes.push_back(overlaps.ge(threshold));
  const at::Tensor merits = overlaps.add(counts.unsqueeze(1), 2).unsqueeze(2).where(at::stack(passes, 2), -1);
  const at::Tensor is_single = is_crowd.logical_not().unsqueeze(1);
  at::Tensor is_taken = is_single.new_zeros({1});
  std::vector<at::Tensor> best;
  for (const at::Tensor& merit : merits.unbind(1)) {
    const auto [value, place] = merit.masked_fill(is_taken, -1).max(2, /*keepdim=*/true);
    is_taken = is_taken.logical_or(place.eq(places).logical_and(value.ge(0)).logical_and(is_single));
    best.push_back(value.squeeze(2));
  }
  const at::Tensor chosen = at::stack(best, 1);
  return chosen.ge(2).to(at::kDouble).mul_(2).sub_(chosen.ge(0).to(at::kDouble));
}

// With one more box of padding, so that no dimension is empty.
at::Tensor with_padding_box(const at::Tensor& boxes) {
  return at::constant_pad_nd(boxes.to(at::kDouble), {0, 0, 0, 1}, -1);
}

}  // namespace

detail::DetectionMetric::DetectionMetric(std::string name, DetectionOptions options)
    : Metric(std::move(name), {"prediction", "target"}), options_(std::move(options)) {
  require_at_least("max_detections", options_.max_detections, 1);
  const auto is_valid = [](double threshold) { return threshold > 0 && threshold <= 1; };
  if (options_.iou_thresholds.empty() || !std::ranges::all_of(options_.iou_thresholds, is_valid))
    throw InputError("iou_thresholds needs at least one threshold, and each must be above 0 and at most 1");
}

at::Tensor detail::DetectionMetric::is_in_range(const at::Tensor& boxes) const {
  const at::Tensor areas = area_of(boxes);
  return areas.ge(options_.min_area).logical_and_(areas.le(options_.max_area));
}

void detail::DetectionMetric::accumulate(MetricState& state, const MetricInputs& inputs) const {
  if (inputs[0].dim() != 3 || inputs[1].dim() != 3 || inputs[0].size(0) != inputs[1].size(0) ||
      inputs[0].size(2) != 6 || (inputs[1].size(2) != 5 && inputs[1].size(2) != 6)) {
    throw InputError("expected detections [images, boxes, 6] and true boxes [images, boxes, 5 or 6], but got shapes ",
                     inputs[0].sizes(), " and ", inputs[1].sizes());
  }
  const at::Tensor unsorted = with_padding_box(inputs[0]);
  const at::Tensor order = unsorted.narrow(2, 4, 1).argsort(/*stable=*/true, 1, /*descending=*/true);
  const at::Tensor detections = unsorted.gather(1, order.expand_as(unsorted));
  const at::Tensor truths = with_padding_box(inputs[1]);
  const at::Tensor classes = detections.narrow(2, 5, 1);
  const at::Tensor true_classes = truths.select(2, 4);
  const at::Tensor is_crowd = truths.slice(2, 5).gt(0).any(2);
  const at::Tensor counts = is_in_range(truths).logical_and_(is_crowd.logical_not());

  const at::Tensor rank_in_class = classes.eq(classes.mT()).tril().sum(2, /*keepdim=*/true);
  const at::Tensor is_kept = rank_in_class.le(options_.max_detections).logical_and_(classes.ge(0));
  const at::Tensor may_match = classes.eq(true_classes.unsqueeze(1)).logical_and_(is_kept);
  const at::Tensor outcomes = match_greedily(overlaps_of(detections, truths, is_crowd).mul_(may_match), counts,
                                             is_crowd, options_.iou_thresholds);
  const at::Tensor may_be_wrong = is_kept.logical_and(is_in_range(detections).unsqueeze(2));
  const at::Tensor scores = detections.narrow(2, 4, 1).masked_fill(detections.isnan().any(2, /*keepdim=*/true), NAN);
  state.append(
      detections_,
      at::cat({scores, classes, outcomes.where(outcomes.ne(0).logical_or(may_be_wrong), -1)}, 2).flatten(0, 1));
  state.append(truths_, true_classes.where(counts, -1).flatten());
}

Value detail::DetectionMetric::finish(const MetricState& state) const {
  if (state[detections_].isnan().any().item<bool>()) return NAN;
  const auto detections = state[detections_].accessor<float, 2>();
  const auto truths = state[truths_].accessor<int64_t, 1>();
  std::map<int64_t, int64_t> true_boxes;
  for (int64_t box = 0; box < truths.size(0); ++box) {
    if (truths[box] >= 0) ++true_boxes[truths[box]];
  }
  if (true_boxes.empty()) throw EmptyMetric(name(), " has seen no true box that counts");

  double sum = 0;
  for (int64_t column = 2; column < detections.size(1); ++column) {
    std::map<int64_t, std::vector<std::pair<float, bool>>> by_class;
    for (int64_t row = 0; row < detections.size(0); ++row) {
      if (const auto each = detections[row]; each[column] >= 0)
        by_class[std::llround(each[1])].emplace_back(-each[0], each[column] > 0);
    }
    for (const auto& [label, count] : true_boxes) {
      auto& ranked = by_class[label];
      std::ranges::sort(ranked);
      std::vector<bool> is_right(ranked.size());
      for (size_t i = 0; i < ranked.size(); ++i) is_right[i] = ranked[i].second;
      sum += score(is_right, count);
    }
  }
  return sum / static_cast<double>(true_boxes.size() * options_.iou_thresholds.size());
}

double DetectionAveragePrecision::score(const std::vector<bool>& is_right, int64_t true_boxes) const {
  constexpr int levels = 101;
  // The precision on finding the first, second and so on, and then the best from each of those on.
  std::vector<double> precisions;
  for (size_t i = 0; i < is_right.size(); ++i) {
    if (is_right[i]) precisions.push_back(static_cast<double>(precisions.size() + 1) / static_cast<double>(i + 1));
  }
  for (size_t i = precisions.size(); i > 1; --i) precisions[i - 2] = std::max(precisions[i - 2], precisions[i - 1]);
  double sum = 0;
  size_t found = 1;
  for (int level = 0; level < levels; ++level) {
    while (static_cast<double>(found) / static_cast<double>(true_boxes) < level * 0.01) ++found;
    if (found <= precisions.size()) sum += precisions[found - 1];
  }
  return sum / levels;
}

double DetectionAverageRecall::score(const std::vector<bool>& is_right, int64_t true_boxes) const {
  return static_cast<double>(std::count(is_right.begin(), is_right.end(), true)) / static_cast<double>(true_boxes);
}

}  // namespace kindling
