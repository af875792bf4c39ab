#pragma once

#include <c10/core/Device.h>

namespace at {
struct RecordFunction;
}

namespace kindling::detail {

/// The usual remedy if this call would make the host wait for a GPU, and otherwise null. Tensors on a device of that
/// type stand for tensors on the GPU. `depth` is the number of operators that it was called by.
const char* remedy_for_stall(const at::RecordFunction& op, int depth, c10::DeviceType device);

/// Whether the operator's CPU kernel reads values, where its GPU kernel does not.
bool reads_only_on_cpu(const at::RecordFunction& op);

}  // namespace kindling::detail
