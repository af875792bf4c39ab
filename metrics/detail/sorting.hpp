#pragma once

#include <ATen/core/Tensor.h>

namespace kindling::detail {

/// The places of a float64 vector's values, from the lowest on. The vector is on the CPU, and has no NaN.
[[nodiscard]] at::Tensor ascending_order(const at::Tensor& values);

/// For each value of such a vector, its place among the different ones, in ascending order.
[[nodiscard]] at::Tensor numbered(const at::Tensor& values);

/// `[rows, k]`: the places of each row's highest values, in order. Of equal values, the earlier one comes first.
[[nodiscard]] at::Tensor top_places(const at::Tensor& scores, int64_t k);

}  // namespace kindling::detail
