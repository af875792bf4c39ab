// Stands in for the chains when Highway is not found. A replay then calls LibTorch's kernels for everything.
#include <kindling/engine/replay/detail/elementwise.hpp>

namespace kindling::detail {

std::optional<ElementwiseCall> ElementwiseCall::of(const KernelCall& /*call*/) { return std::nullopt; }

// NOLINTNEXTLINE(performance-unnecessary-value-param)
std::function<void()> elementwise_chain(std::vector<ElementwiseCall> /*calls*/) { return {}; }

}  // namespace kindling::detail
