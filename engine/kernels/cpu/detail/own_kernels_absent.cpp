// Stands in for Kindling's own kernels when Highway is not found. A replay then calls LibTorch's for everything.
#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>

namespace kindling::detail {

std::optional<ElementwiseCall> ElementwiseCall::of(const KernelCall& /*call*/) { return std::nullopt; }

// NOLINTNEXTLINE(performance-unnecessary-value-param)
std::function<void()> elementwise_chain(std::vector<ElementwiseCall> /*calls*/) { return {}; }

std::function<void()> product_kernel(const KernelCall& /*call*/) { return {}; }

std::function<void()> layer_norm_kernel(const KernelCall& /*call*/) { return {}; }

}  // namespace kindling::detail
