#pragma once

#include <functional>

namespace kindling::detail {

/// Runs `work` eagerly, but so that each operator gives the bits that it gives in an inexact replay.
void with_own_kernels(const std::function<void()>& work);

}  // namespace kindling::detail
