#pragma once

namespace kindling::detail {

/// Cross-entropy leaves out a sample with this label, as PyTorch's does. CUDA kernels include this file too.
inline constexpr int ignored_label = -100;

}  // namespace kindling::detail
