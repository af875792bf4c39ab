#pragma once

#include <cstdint>

#include <kindling/engine/data/dataset.hpp>

namespace kindling {

struct SyntheticOptions {
  int64_t rows = 10000;
  int64_t features = 3;
  /// 0 for regression, or else the number of classes.
  int64_t classes = 0;
  /// The standard deviation of noise added to the function.
  double noise = 0;
  uint64_t seed = 0;
};

/// Generated data: "input" `[rows, features]`, uniform in [-1, 1], and "target" from the smooth function
///
///     y = sum over i of (sin((1 + (i mod 3)) * x[i]) + x[i] * x[i + 1] / 2) / sqrt(features),   x[features] = x[0].
///
/// For regression the target is `y`, as `[rows, 1]`. Classes are bands of `y` of about equal share, as int64 `[rows]`.
[[nodiscard]] Dataset synthetic(const SyntheticOptions& options = {});

}  // namespace kindling
