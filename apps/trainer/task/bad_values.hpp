#pragma once

#include <kindling/apps/trainer/data.hpp>

namespace kindling::trainer::detail {

/// Throws for the first element of `values` that the mask `wrong` marks. They begin at the row `first`.
void refuse(const at::Tensor& wrong, const at::Tensor& values, const Origin& origin, const std::string& what,
            const std::string& cause, int64_t first = 0);

void require_finite(const at::Tensor& values, const Origin& origin, const std::string& what, int64_t first = 0);

}  // namespace kindling::trainer::detail
