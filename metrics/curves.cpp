#include <kindling/metrics/curves.hpp>

#include <array>
#include <cmath>
#include <limits>
#include <ranges>
#include <span>

#include <ATen/Parallel.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/trapezoid.h>

#include <kindling/engine/base/detail/require.hpp>
#include <kindling/metrics/detail/sorting.hpp>

namespace kindling {
namespace {

at::Tensor starting_at(double first, const at::Tensor& rest) { return at::cat({rest.new_full({1}, first), rest}); }

// It is added to the marks of a class's log-odds, since the rows that release 0.1.0 saved hold probabilities.
constexpr int log_odds_mark = 2;

// [3, thresholds]: each different score from the highest down, and the positives and the negatives that reach it.
at::Tensor points_of_sweep(const at::Tensor& scores, const at::Tensor& marks) {
  const at::Tensor order = detail::ascending_order(scores.nan_to_num(0, HUGE_VAL, -HUGE_VAL));
  const at::Tensor result = scores.new_empty({3, scores.numel()});
  auto points = result.accessor<double, 2>();
  const auto* score_at = scores.const_data_ptr<double>();
  const auto* mark_at = marks.const_data_ptr<int8_t>();
  std::array<double, 2> reached{};
  int64_t count = 0;
  for (const int64_t place : std::span(order.const_data_ptr<int64_t>(), order.numel()) | std::views::reverse) {
    if (mark_at[place] < 0) continue;
    ++reached[mark_at[place] & 1];
    if (count == 0 || points[0][count - 1] != score_at[place]) ++count;
    points[0][count - 1] = score_at[place];
    points[1][count - 1] = reached[1];
    points[2][count - 1] = reached[0];
  }
  return result.slice(1, 0, count);
}

}  // namespace

NamedTensors detail::curve_of_two_classes(const NamedTensors& saved, int64_t positive_class) {
  NamedTensors result;
  for (const auto& [name, own] : saved) {
    const int64_t classes = name == "histogram" ? 0 : 1;
    if (own.dim() < 2 || own.size(classes) != 1) {
      result.add(name, own);
      continue;
    }
    const at::Tensor other =
        name == "histogram" ? own.flip({1, 2}) : (name == "scores" ? own.neg() : own.eq(0).to(own.scalar_type()));
    const at::Tensor both = positive_class == 1 ? at::cat({other, own}, classes) : at::cat({own, other}, classes);
    result.add(name, name == "marks" ? both.add(log_odds_mark).where(own.ge(0), -1) : both);
  }
  return result;
}

detail::CurveMetric::CurveMetric(std::string name, const CurveOptions& options)
    : ScoreMetric(std::move(name), options.predictions, options.ignore_index), bins_(options.bins) {
  if (bins_) {
    require_at_least("bins", *bins_, 2);
    histogram_ = declare("histogram", {.dtype = at::kLong, .shape = std::nullopt});
  } else {
    scores_ = declare("scores", {.merge = Merge::append});
    marks_ = declare("marks", {.dtype = at::kChar, .merge = Merge::append});
  }
}

void detail::CurveMetric::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const auto [values, is_target, counted] = scores_of(state, inputs, /*may_stay_logits=*/!bins_);
  if (!bins_) {
    state.append(scores_, values);
    const int offset = predictions_ == Predictions::classes ? log_odds_mark : 0;
    state.append(marks_, is_target.to(at::kChar).add_(offset).where(counted, -1));
    return;
  }
  const at::Tensor cells = bins_of(values, *bins_);
  cells.add_(is_target, *bins_).add_(at::arange(values.size(1), cells.options()), 2 * *bins_);
  state.shaped(histogram_, {values.size(1), 2, *bins_})
      .view({-1})
      .scatter_add_(0, cells.flatten(), counted.flatten().to(at::kLong));
}

int64_t detail::CurveMetric::classes(const MetricState& state) const {
  return bins_ ? state[histogram_].size(0) : state[scores_].size(1);
}

detail::CurveMetric::Sweep detail::CurveMetric::sweep(const MetricState& state, std::optional<int64_t> of_class) const {
  if (of_class && (of_class < 0 || of_class >= classes(state)))
    throw InputError(name(), ": there is no class ", *of_class, " among ", classes(state));
  if (bins_) {
    const at::Tensor counts = (of_class ? state[histogram_][*of_class] : state[histogram_].sum(0)).flip(1);
    const at::Tensor occurs = counts.sum(0).gt(0);
    const at::Tensor sums = counts.cumsum(1).to(at::kDouble);
    return {at::arange(*bins_ - 1, -1, -1, at::kDouble).div(*bins_).masked_select(occurs),
            sums[1].masked_select(occurs), sums[0].masked_select(occurs)};
  }
  const auto column = [&](Accumulator which) {
    return of_class ? state[which].select(1, *of_class) : state[which].flatten();
  };
  const bool is_of_classes = predictions_ == Predictions::classes;
  const at::Tensor marks = column(marks_).contiguous();
  at::Tensor scores = column(scores_).contiguous();
  if (is_of_classes && marks.numel() > 0 && marks.min().item<int>() < log_odds_mark)
    scores = scores.where(marks.ge(log_odds_mark), scores.logit());
  const at::Tensor points = points_of_sweep(scores, marks);
  return {is_of_classes ? points[0].sigmoid() : points[0], points[1], points[2]};
}

at::Tensor detail::CurveMetric::averaged(const MetricState& state, Averaging averaging,
                                         at::Tensor (*area)(const Sweep&)) const {
  require_samples(bins_ ? state[histogram_] : state[marks_].ge(0));
  if (averaging == Averaging::micro) return area(sweep(state, std::nullopt));
  at::Tensor areas = at::full({classes(state)}, std::numeric_limits<double>::quiet_NaN(), at::kDouble);
  const at::Tensor weights = areas.new_zeros(areas.sizes());
  // The first read of the state joins its rows. That has happened above, so the threads change nothing of it.
  at::parallel_for(0, areas.numel(), 1, [&](int64_t begin, int64_t end) {
    for (int64_t each = begin; each < end; ++each) {
      const Sweep own = sweep(state, each);
      if (own.thresholds.numel() == 0) continue;
      areas.data_ptr<double>()[each] = area(own).item<double>();
      weights.data_ptr<double>()[each] = averaging == Averaging::weighted ? own.positives[-1].item<double>() : 1;
    }
  });
  if (averaging == Averaging::per_class) return areas;
  return areas.mul(weights).nansum().div(weights.masked_fill(areas.isnan(), 0).sum());
}

at::Tensor RocAuc::score(const MetricState& state) const {
  return averaged(state, averaging_, [](const Sweep& swept) {
    return at::trapezoid(starting_at(0, swept.positives), starting_at(0, swept.negatives))
        .div(swept.positives[-1].mul(swept.negatives[-1]));
  });
}

at::Tensor AveragePrecision::score(const MetricState& state) const {
  return averaged(state, averaging_, [](const Sweep& swept) {
    const at::Tensor precisions = swept.positives.div(swept.positives.add(swept.negatives));
    return starting_at(0, swept.positives).diff().dot(precisions).div(swept.positives[-1]);
  });
}

at::Tensor RocCurve::score(const MetricState& state) const {
  const auto [thresholds, positives, negatives] = sweep(state, of_class_);
  require_samples(positives.add(negatives));
  return at::stack({starting_at(0, negatives).div(negatives[-1]), starting_at(0, positives).div(positives[-1]),
                    starting_at(std::numeric_limits<double>::infinity(), thresholds)});
}

at::Tensor PrecisionRecallCurve::score(const MetricState& state) const {
  const auto [thresholds, positives, negatives] = sweep(state, of_class_);
  require_samples(positives.add(negatives));
  return at::stack({starting_at(0, positives).div(positives[-1]),
                    starting_at(1, positives.div(positives.add(negatives))),
                    starting_at(std::numeric_limits<double>::infinity(), thresholds)});
}

}  // namespace kindling
