#pragma once

#include <kindling/engine/kernels/simd/detail/values.hpp>

namespace kindling::detail::kernels {

/// Sums the rows of a contiguous matrix. The result does not depend on the number of threads.
void sum_rows(simd::Values matrix, int64_t rows, int64_t columns, simd::Values to);

}  // namespace kindling::detail::kernels
