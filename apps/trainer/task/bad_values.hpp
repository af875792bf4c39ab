#pragma once

#include <string>

#include <ATen/core/Tensor.h>

namespace kindling::trainer::detail {

/// Throws for the first element of `values` that the mask `wrong` marks. They begin at the row `first`.
void refuse(const at::Tensor& wrong, const at::Tensor& values, const std::string& origin, const std::string& what,
            const std::string& cause, int64_t first = 0);

void require_finite(const at::Tensor& values, const std::string& origin, const std::string& what, int64_t first = 0);

}  // namespace kindling::trainer::detail
