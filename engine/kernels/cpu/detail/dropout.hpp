#pragma once

#include <kindling/engine/kernels/cpu/detail/table.hpp>
#include <kindling/engine/kernels/simd/detail/functions.hpp>

namespace kindling::detail::kernels {

/// Draws a seed from LibTorch's generator, as an operator that a replay repeats.
Tensor new_seed();

/// With an undefined seed, nothing is to be dropped.
[[nodiscard]] simd::Dropout dropout_of(const Tensor& seed, double probability);

/// Dropout with the mask of that seed. It has derivatives of any order.
Tensor dropped(const Tensor& input, const Tensor& seed, double probability);

}  // namespace kindling::detail::kernels
