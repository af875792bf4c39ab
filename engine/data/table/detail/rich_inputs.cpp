#include <kindling/engine/data/table/detail/rich_inputs.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numbers>

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/sin.h>
#include <ATen/ops/sqrt.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>

#include <kindling/engine/data/table/detail/dates.hpp>

namespace kindling::detail {
namespace {

// That `share` of the way through sorted values.
double quantile_of(const std::vector<double>& sorted, double share) {
  return sorted[std::llround(share * static_cast<double>(sorted.size() - 1))];
}

// The interquartile range. Where most values are the same, it is the usual distance of the others from them.
double robust_scale(const std::vector<double>& sorted) {
  if (const double spread = quantile_of(sorted, 0.75) - quantile_of(sorted, 0.25); spread > 0) return spread;
  const double median = quantile_of(sorted, 0.5);
  std::vector<double> distances;
  for (const double value : sorted) {
    if (value != median) distances.push_back(std::abs(value - median));
  }
  std::ranges::sort(distances);
  return distances.empty() ? 1 : distances[(distances.size() - 1) / 2];
}

// A model that has seen only a part of a cycle would have to guess at the rest.
std::vector<Cycle> cycles_covered(const std::vector<double>& sorted) {
  constexpr std::array min_days{0, 6, 60, 330};
  const double days = (sorted.back() - sorted.front()) / 86'400;
  std::vector<Cycle> cycles;
  for (const Cycle cycle : {Cycle::day, Cycle::week, Cycle::month, Cycle::year}) {
    const auto differs = [&](double time) { return phase_of(time, cycle) != phase_of(sorted.front(), cycle); };
    if (days >= min_days.at(static_cast<size_t>(cycle)) && std::ranges::any_of(sorted, differs))
      cycles.push_back(cycle);
  }
  return cycles;
}

// From 0 to 1. A value that several quantiles share gets the middle one's rank.
double rank_among(const std::vector<double>& quantiles, double value) {
  // A binary search whose steps are no branches, as those could not be predicted.
  auto first = quantiles.begin();
  for (auto count = std::ssize(quantiles); count > 1; count -= count / 2)
    first += first[count / 2 - 1] < value ? count / 2 : 0;
  first += *first < value ? 1 : 0;
  const auto end = std::find_if(first, quantiles.end(), [&](double each) { return each != value; });
  if (end == quantiles.begin()) return 0;
  if (first == quantiles.end()) return 1;
  const auto below = static_cast<double>(first - quantiles.begin() - 1);
  const double within =
      first == end ? (value - first[-1]) / (*first - first[-1]) : static_cast<double>(end - first + 1) / 2;
  return (below + within) / static_cast<double>(quantiles.size() - 1);
}

using detail::phase_of;
double clamped(double value, double most) { return std::clamp(value, -most, most); }
double cosine(double angle) { return std::cos(angle); }

// The same functions in those of LibTorch's operators that the export to ONNX can trace.

at::Tensor clamped(const at::Tensor& values, double most) { return values.clamp(-most, most); }
// ONNX Runtime's older releases have no Cos for float64.
at::Tensor cosine(const at::Tensor& angle) { return angle.add(std::numbers::pi / 2).sin(); }

at::Tensor rank_among(const std::vector<double>& known, const at::Tensor& values) {
  const at::Tensor quantiles = at::tensor(known, at::kDouble);
  const int64_t last = quantiles.size(0) - 1;
  // ONNX Runtime sums floats many times as fast as integers.
  const auto count = [](const at::Tensor& flags) { return flags.to(at::kFloat).sum(1); };
  const at::Tensor below = count(quantiles.lt(values.unsqueeze(1))).to(at::kLong);
  const at::Tensor ties = count(quantiles.eq(values.unsqueeze(1))).to(at::kDouble);
  const at::Tensor lower = quantiles.index_select(0, below.sub(1).clamp(0, last));
  const at::Tensor upper = quantiles.index_select(0, below.clamp(0, last));
  const at::Tensor within = ties.add(1).div(2).where(ties.gt(0), values.sub(lower).div(upper.sub(lower)));
  // Beyond the quantiles, `within` is an infinity of the right sign.
  return within.add(below.sub(1)).div(last).clamp(0, 1);
}

// The calendar repeats after 400 years. So a day's month or year is looked up among the first days of those from 1970.
at::Tensor calendar_phase(const at::Tensor& days, int months_per_period) {
  namespace chrono = std::chrono;
  std::vector<int64_t> first_days;
  for (int months = 0; months <= 400 * 12; months += months_per_period) {
    const chrono::year_month month = chrono::year(1970) / 1 + chrono::months(months);
    first_days.push_back(chrono::sys_days(month / 1).time_since_epoch().count());
  }
  const at::Tensor starts = at::tensor(first_days);
  const at::Tensor day = days.remainder(first_days.back());
  const auto start_of = [&](const at::Tensor& period) { return starts.index_select(0, period); };
  // This guess is off by one at most.
  at::Tensor period = day.mul(std::ssize(first_days) - 1).div(first_days.back(), "floor");
  period = period.sub(start_of(period).gt(day).to(at::kLong));
  period = period.add(start_of(period.add(1)).le(day).to(at::kLong));
  const at::Tensor start = start_of(period);
  return day.sub(start).to(at::kDouble).div(start_of(period.add(1)).sub(start));
}

at::Tensor phase_of(const at::Tensor& seconds, Cycle cycle) {
  at::Tensor exact_days = seconds.div(86'400);
  if (cycle == Cycle::day) return exact_days;  // Whole turns change no sine.
  // ONNX Runtime's older releases have no Floor for float64.
  const at::Tensor truncated = exact_days.to(at::kLong);
  const at::Tensor days = truncated.sub(exact_days.lt(truncated).to(at::kLong));
  if (cycle == Cycle::week) return days.add(3).to(at::kDouble).div(7);  // 1970 began on a Thursday.
  return calendar_phase(days, cycle == Cycle::month ? 1 : 12);
}

// Hands on the inputs of a cell that is not blank, or of a tensor of such cells.
template <class Number, class Take>
void for_each_rich_input(const ColumnEncoding& column, const Number& value, const Take& take) {
  using std::sin, std::sqrt;
  const Number z = clamped((value - column.offset) / column.scale, 1e9);
  take(z / sqrt(z * z / 9 + 1));
  if (!column.quantiles.empty()) take(rank_among(column.quantiles, value) * 3 - 1.5);
  for (const Cycle cycle : column.cycles) {
    const Number angle = phase_of(value, cycle) * (2 * std::numbers::pi);
    take(sin(angle));
    take(cosine(angle));
  }
}

}  // namespace

void fit_rich_input(std::vector<double> values, ColumnEncoding& column) {
  constexpr int intervals = 32;
  std::ranges::sort(values);
  column.offset = quantile_of(values, 0.5);
  column.scale = robust_scale(values);
  if (column.type == ColumnEncoding::Type::date) {
    column.cycles = cycles_covered(values);
    return;
  }
  // The rank of one of two values would say nothing new.
  if (*std::ranges::upper_bound(values.begin(), values.end() - 1, values.front()) == values.back()) return;
  for (int i = 0; i <= intervals; ++i)
    column.quantiles.push_back(quantile_of(values, static_cast<double>(i) / intervals));
}

bool takes_zero_as_blank(const ColumnEncoding& column) {
  return column.flags_missing && column.range && column.range->first == column.range->second && column.offset != 0;
}

void write_rich_input(const ColumnEncoding& column, double value, float* inputs) {
  if (std::isnan(value) || (value == 0 && takes_zero_as_blank(column))) {
    std::fill_n(inputs, column.width(), 0.0F);
    if (column.flags_missing) inputs[column.width() - 1] = 1;
    return;
  }
  for_each_rich_input(column, value, [&](double input) { *inputs++ = static_cast<float>(input); });
  if (column.flags_missing) *inputs = 0;
}

at::Tensor rich_inputs(const ColumnEncoding& column, const at::Tensor& cells) {
  at::Tensor is_blank = cells.isnan();
  if (takes_zero_as_blank(column)) is_blank = is_blank.logical_or(cells.eq(0));
  std::vector<at::Tensor> inputs;
  for_each_rich_input(column, cells.masked_fill(is_blank, column.offset),
                      [&](const at::Tensor& input) { inputs.push_back(input); });
  const at::Tensor filled = at::stack(inputs, 1).masked_fill(is_blank.unsqueeze(1), 0);
  return column.flags_missing ? at::cat({filled, is_blank.unsqueeze(1)}, 1) : filled;
}

}  // namespace kindling::detail
