#include <kindling/metrics/kernels.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {
namespace {

at::Tensor gaussian_kernel(const at::Tensor& a, const at::Tensor& b, double variance) {
  return detail::distances_between(a, b).square_().div_(-2 * variance).exp_();
}

double median_squared_distance(const at::Tensor& samples) {
  constexpr int64_t max_samples = 10'000;
  if (samples.size(0) > max_samples)
    throw InputError("for more than 10,000 samples, give both variances; there are ", samples.size(0));
  const at::Tensor all = detail::distances_between(samples, samples).square_().flatten();
  const auto values = std::span(all.data_ptr<double>(), all.numel());
  const auto upper = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, upper);
  return values.size() % 2 == 1 ? *upper : std::midpoint(*std::max_element(values.begin(), upper), *upper);
}

}  // namespace

MaximumMeanDiscrepancy::MaximumMeanDiscrepancy(double variance)
    : SampleMetric("MaximumMeanDiscrepancy"), variance_(variance) {
  detail::require_positive("variance", variance);
}

double MaximumMeanDiscrepancy::score(const at::Tensor& first, const at::Tensor& second) const {
  if (first.size(1) != second.size(1))
    throw InputError("a prediction has ", first.size(1), " values, but a target has ", second.size(1));
  const auto kernel_sum = [&](const at::Tensor& a, const at::Tensor& b) {
    double sum = 0;
    detail::for_each_block(a.size(0), [&](int64_t from, int64_t count) {
      sum += gaussian_kernel(a.narrow(0, from, count), b, variance_).sum().item<double>();
    });
    return sum;
  };
  const auto n = static_cast<double>(first.size(0));
  const double within = (kernel_sum(first, first) + kernel_sum(second, second) - 2 * n) / (n * (n - 1));
  return n < 2 ? NAN : std::sqrt(std::max(0.0, within - 2 * kernel_sum(first, second) / (n * n)));
}

Hsic::Hsic(const HsicOptions& options) : SampleMetric("Hsic"), options_(options) {
  for (const auto& variance : {options.prediction_variance, options.target_variance})
    detail::require_positive("a variance", variance.value_or(1));
}

// The estimator of Song, Smola, Gretton, Bedo and Borgwardt (2012), from kernel matrices with a zero diagonal.
double Hsic::score(const at::Tensor& first, const at::Tensor& second) const {
  if (first.size(0) < 4) return NAN;
  const double first_variance =
      options_.prediction_variance ? *options_.prediction_variance : median_squared_distance(first);
  const double second_variance = options_.target_variance ? *options_.target_variance : median_squared_distance(second);
  const at::Tensor row_sums = first.new_zeros({2, first.size(0)});
  double trace = 0;
  detail::for_each_block(first.size(0), [&](int64_t from, int64_t count) {
    const auto kernel_rows = [&](const at::Tensor& samples, double variance, int64_t place) {
      at::Tensor rows = gaussian_kernel(samples.narrow(0, from, count), samples, variance);
      rows.diagonal(from).zero_();
      row_sums[place].narrow(0, from, count).copy_(rows.sum(1));
      return rows;
    };
    trace += kernel_rows(first, first_variance, 0).mul_(kernel_rows(second, second_variance, 1)).sum().item<double>();
  });
  const auto n = static_cast<double>(first.size(0));
  const double estimate = trace + row_sums.sum(1).prod().item<double>() / ((n - 1) * (n - 2)) -
                          2 * row_sums[0].dot(row_sums[1]).item<double>() / (n - 2);
  return std::max(estimate / (n * (n - 3)), 0.0);
}

}  // namespace kindling
