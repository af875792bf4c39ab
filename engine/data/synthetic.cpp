#include <kindling/engine/data/synthetic.hpp>

#include <cmath>
#include <numbers>

#include <ATen/ops/empty.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/random.hpp>

namespace kindling {
namespace {

double smooth_function(const float* x, int64_t features) {
  double sum = 0;
  for (int64_t i = 0; i < features; ++i) {
    sum += std::sin(static_cast<double>(1 + i % 3) * x[i]) + 0.5 * x[i] * x[(i + 1) % features];
  }
  return sum / std::sqrt(features);
}

// By the Box-Muller transform.
double standard_normal(uint64_t key, int64_t row) {
  const double radius = std::sqrt(-2 * std::log(1 - detail::unit(detail::mix(key, 2 * row))));
  return radius * std::cos(2 * std::numbers::pi * detail::unit(detail::mix(key, 2 * row + 1)));
}

}  // namespace

Dataset synthetic(const SyntheticOptions& options) {
  constexpr int64_t most_values = int64_t{1} << 31;
  const auto [rows, features, classes, noise, seed] = options;
  if (rows < 1 || features < 1) throw InputError("synthetic data needs at least one row and one feature");
  if (rows > most_values / features) {
    throw InputError("synthetic data: ", rows, " rows of ", features, " features are more than the limit of ",
                     most_values, " values");
  }
  if (classes < 0 || classes == 1) throw InputError("synthetic data has 0 classes or at least 2, not ", classes);

  const at::Tensor input = at::empty({rows, features}, at::kFloat);
  const at::Tensor target = at::empty({rows, 1}, at::kFloat);
  auto* x = input.data_ptr<float>();
  auto* y = target.data_ptr<float>();
  const uint64_t input_key = detail::mix(seed, 1);
  const uint64_t noise_key = detail::mix(seed, 2);
  for (int64_t i = 0; i < rows * features; ++i) {
    x[i] = static_cast<float>(2 * detail::unit(detail::mix(input_key, i)) - 1);
  }
  for (int64_t row = 0; row < rows; ++row) {
    const double error = noise == 0 ? 0 : noise * standard_normal(noise_key, row);
    y[row] = static_cast<float>(smooth_function(x + row * features, features) + error);
  }
  if (classes == 0) return {{"input", input}, {"target", target}};

  // y is roughly normal with this deviation. Fixed bands give every seed and size the same classes.
  constexpr double deviation = 0.7;
  const at::Tensor share = target.view(-1).div(deviation * std::numbers::sqrt2).erf().add(1).div(2);
  return {{"input", input}, {"target", share.mul(classes).to(at::kLong).clamp(0, classes - 1)}};
}

}  // namespace kindling
