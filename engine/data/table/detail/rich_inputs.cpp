#include <kindling/engine/data/table/detail/rich_inputs.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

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
  const auto [first, end] = std::ranges::equal_range(quantiles, value);
  if (end == quantiles.begin()) return 0;
  if (first == quantiles.end()) return 1;
  const auto below = static_cast<double>(first - quantiles.begin() - 1);
  const double within =
      first == end ? (value - first[-1]) / (*first - first[-1]) : static_cast<double>(end - first + 1) / 2;
  return (below + within) / static_cast<double>(quantiles.size() - 1);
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
  const double z = std::clamp((value - column.offset) / column.scale, -1e9, 1e9);
  *inputs++ = static_cast<float>(z / std::sqrt(1 + z * z / 9));
  if (!column.quantiles.empty()) *inputs++ = static_cast<float>(3 * rank_among(column.quantiles, value) - 1.5);
  for (const Cycle cycle : column.cycles) {
    const double angle = 2 * std::numbers::pi * phase_of(value, cycle);
    *inputs++ = static_cast<float>(std::sin(angle));
    *inputs++ = static_cast<float>(std::cos(angle));
  }
  if (column.flags_missing) *inputs = 0;
}

}  // namespace kindling::detail
