#pragma once

#include <functional>
#include <string>

#include <kindling/engine/kernels/detail/update_rule.hpp>
#include <kindling/engine/kernels/simd/detail/values.hpp>

namespace kindling::detail::simd {

void copy(Values from, Values to, int64_t count);
/// to += the sum of the rows of `from`
void add_rows(const Matrix& from, int64_t rows, int64_t columns, float* to);
/// to = from / divisor
void convert(const uint8_t* from, float* to, int64_t count, float divisor);
/// to = from * scale
void scale(const float* from, float* to, int64_t count, float scale);
/// to += from * scale
void add_scaled(const float* from, float* to, int64_t count, float scale);
float dot(const float* a, const float* b, int64_t count);

/// Steps `count` weights from `first` on. `gradient` begins at the first of them.
void update(const HostUpdate& parameter, const float* gradient, int64_t first, int64_t count);

/// For tests: calls `work` once for each instruction set that this machine can run, with that one in use.
void for_each_instruction_set(const std::function<void(const std::string& name)>& work);

}  // namespace kindling::detail::simd
