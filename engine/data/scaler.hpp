#pragma once

#include <cstdint>
#include <vector>

#include <ATen/core/Tensor.h>

#include <kindling/engine/base/state_dict.hpp>

namespace kindling {

/// Standardizes each column of `[rows, columns]` values, or the one column of `[rows]`. Its moments are float64.
class Scaler {
 public:
  /// Forgets what it has seen, and fits these rows.
  Scaler& fit(const at::Tensor& values);
  /// Updates the fit with these rows. NaN is ignored, and an infinity throws.
  Scaler& partial_fit(const at::Tensor& values);

  /// `(values - mean) / scale`, on the values' device. Integers give float32, and NaN stays NaN.
  [[nodiscard]] at::Tensor transform(const at::Tensor& values) const;
  [[nodiscard]] at::Tensor inverse_transform(const at::Tensor& values) const;

  /// How many values each column has had.
  [[nodiscard]] const std::vector<int64_t>& counts() const noexcept { return counts_; }
  [[nodiscard]] const std::vector<double>& means() const noexcept { return means_; }
  /// The population standard deviations. The scale is 1 for a column that has had no value, or that is constant apart
  /// from float64 rounding errors.
  [[nodiscard]] std::vector<double> scales() const;

  [[nodiscard]] StateDict save() const;
  void load(const StateDict& state);

 private:
  void require_fitted_for(const at::Tensor& values) const;

  std::vector<int64_t> counts_;
  std::vector<double> means_;
  /// The sums of squared distances from the means.
  std::vector<double> squares_;
};

}  // namespace kindling
