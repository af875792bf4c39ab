#pragma once

#include <c10/core/DispatchKey.h>

namespace kindling::detail {

/// Under this key, SyncBatchNorm and WeightCasts take over a few operators. It comes before autocast and autograd, and
/// is the one free key before that of OwnKernels.
inline constexpr c10::DispatchKey interception_key = c10::DispatchKey::TESTING_ONLY_GenericMode;

/// Must be called before a thread includes the key. All other operators then pass it by.
void prepare_interception();

}  // namespace kindling::detail
