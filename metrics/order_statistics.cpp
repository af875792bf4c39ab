#include <kindling/metrics/order_statistics.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>

#include <ATen/Parallel.h>

#include <kindling/metrics/detail/sorting.hpp>

namespace kindling {
namespace {

// The mean over the targets of a function of one target's two columns.
EpochMetric::Function per_target(double (*function)(const at::Tensor& prediction, const at::Tensor& target)) {
  return [function](const std::vector<at::Tensor>& fields) -> Value {
    if (fields[0].isnan().logical_or(fields[1].isnan()).any().item<bool>())
      return std::numeric_limits<double>::quiet_NaN();
    double sum = 0;
    for (int64_t i = 0; i < fields[0].size(1); ++i)
      sum += function(fields[0].select(1, i).contiguous(), fields[1].select(1, i).contiguous());
    return sum / static_cast<double>(fields[0].size(1));
  };
}

double median_of(const at::Tensor& values) {
  const auto kth = [&](int64_t k) { return std::get<0>(values.kthvalue(k)).item<double>(); };
  return std::midpoint(kth((values.numel() + 1) / 2), kth(values.numel() / 2 + 1));
}

double median_error(const at::Tensor& prediction, const at::Tensor& target) {
  return median_of(prediction.sub(target).abs());
}

double median_share(const at::Tensor& prediction, const at::Tensor& target) {
  if (const auto zeros = target.eq(0).sum().item<int64_t>(); zeros > 0)
    throw InputError("MedianAbsolutePercentageError: ", zeros, " of the targets were 0");
  return median_of(prediction.sub(target).div(target).abs());
}

at::Tensor errors_of_mean(const at::Tensor& target) {
  const at::Tensor shifted = target.sub(target[0]);
  return shifted.sub(shifted.mean()).abs();
}

double relative_error(const at::Tensor& prediction, const at::Tensor& target) {
  return prediction.sub(target).abs().sum().item<double>() / errors_of_mean(target).sum().item<double>();
}

double median_relative_error(const at::Tensor& prediction, const at::Tensor& target) {
  return median_of(prediction.sub(target).abs().div(errors_of_mean(target)));
}

double geometric_relative_error(const at::Tensor& prediction, const at::Tensor& target) {
  return prediction.sub(target).abs().div(errors_of_mean(target)).log().mean().exp().item<double>();
}

// For each value, how many are lower less how many are higher. That is its mean rank, centred and doubled.
at::Tensor centred_ranks(const at::Tensor& values) {
  const at::Tensor order = detail::ascending_order(values);
  const at::Tensor in_order = values.index_select(0, order);
  const auto* sorted = in_order.const_data_ptr<double>();
  const auto* places = order.const_data_ptr<int64_t>();
  const at::Tensor result = values.new_empty(values.sizes());
  auto* ranks = result.data_ptr<double>();
  for (int64_t first = 0, end = 0, count = values.numel(); first < count; first = end) {
    while (end < count && sorted[end] == sorted[first]) ++end;
    for (int64_t i = first; i < end; ++i) ranks[places[i]] = static_cast<double>(first + end - count);
  }
  return result;
}

double rank_correlation(const at::Tensor& prediction, const at::Tensor& target) {
  std::array ranks{prediction, target};
  at::parallel_for(0, 2, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) ranks[i] = centred_ranks(ranks[i]);
  });
  const auto& [a, b] = ranks;
  return a.dot(b).div(a.dot(a).mul(b.dot(b)).sqrt()).item<double>();
}

// Sorts, and returns the number of pairs that were out of order.
int64_t sort_and_count_inversions(std::span<double> values) {
  if (values.size() < 2) return 0;
  const auto left = values.first(values.size() / 2);
  const auto right = values.subspan(left.size());
  int64_t inversions = sort_and_count_inversions(left) + sort_and_count_inversions(right);
  auto higher = left.begin();
  for (const double value : right) {
    while (higher != left.end() && *higher <= value) ++higher;
    inversions += left.end() - higher;
  }
  std::ranges::inplace_merge(values, values.begin() + std::ssize(left));
  return inversions;
}

// The pairs of equal elements in a sorted range.
int64_t tied_pairs(const auto& sorted) {
  int64_t pairs = 0;
  for (int64_t i = 1, run = 0; i < std::ssize(sorted); ++i) pairs += run = sorted[i] == sorted[i - 1] ? run + 1 : 0;
  return pairs;
}

// Knight's method, in n log n.
double tau_b(const at::Tensor& prediction, const at::Tensor& target) {
  const int64_t n = prediction.numel();
  std::vector<std::pair<double, double>> pairs(n);
  std::transform(prediction.const_data_ptr<double>(), prediction.const_data_ptr<double>() + n,
                 target.const_data_ptr<double>(), pairs.begin(), [](double a, double b) { return std::pair(a, b); });
  std::ranges::sort(pairs);
  std::vector<double> first(n);
  std::vector<double> second(n);
  for (int64_t i = 0; i < n; ++i) std::tie(first[i], second[i]) = pairs[i];
  const int64_t discordant = sort_and_count_inversions(second);
  const int64_t all = n * (n - 1) / 2;
  const int64_t untied = all - tied_pairs(first) - tied_pairs(second) + tied_pairs(pairs);
  return static_cast<double>(untied - 2 * discordant) /
         std::sqrt(static_cast<double>(all - tied_pairs(first)) * static_cast<double>(all - tied_pairs(second)));
}

}  // namespace

MedianAbsoluteError::MedianAbsoluteError()
    : EpochMetric("MedianAbsoluteError", Goal::minimize, per_target(median_error)) {}

MedianAbsolutePercentageError::MedianAbsolutePercentageError()
    : EpochMetric("MedianAbsolutePercentageError", Goal::minimize, per_target(median_share)) {}

RelativeAbsoluteError::RelativeAbsoluteError()
    : EpochMetric("RelativeAbsoluteError", Goal::minimize, per_target(relative_error)) {}

MedianRelativeAbsoluteError::MedianRelativeAbsoluteError()
    : EpochMetric("MedianRelativeAbsoluteError", Goal::minimize, per_target(median_relative_error)) {}

GeometricMeanRelativeAbsoluteError::GeometricMeanRelativeAbsoluteError()
    : EpochMetric("GeometricMeanRelativeAbsoluteError", Goal::minimize, per_target(geometric_relative_error)) {}

SpearmanCorrelation::SpearmanCorrelation()
    : EpochMetric("SpearmanCorrelation", Goal::maximize, per_target(rank_correlation)) {}

KendallCorrelation::KendallCorrelation() : EpochMetric("KendallCorrelation", Goal::maximize, per_target(tau_b)) {}

}  // namespace kindling
