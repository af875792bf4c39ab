#pragma once

#include <vector>

#include <c10/core/Device.h>

// Whether a model fits in memory. Each check throws an InputError.
namespace kindling::trainer::detail {

/// `what` needs that many bytes, and the device has `room`.
void require_room(const char* what, double needed, int64_t room, c10::Device device);

/// The weights of dense layers from one width to the next.
double weights_between(int64_t inputs, std::vector<int64_t> widths, int64_t outputs);
/// For a model that is about to be made with at least that many float32 weights.
void require_room_for_weights(double weights);

}  // namespace kindling::trainer::detail
