#pragma once

namespace kindling::detail {

/// The losses that fused steps have kernels for.
enum class LossKind { mse, l1, huber, bce, cross_entropy };

}  // namespace kindling::detail
