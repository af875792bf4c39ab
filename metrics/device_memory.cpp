#include <kindling/metrics/device_memory.hpp>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/device/detail/backend.hpp>

namespace kindling {

DeviceMemory::DeviceMemory(at::Device device, MemoryFigure figure)
    : Metric("DeviceMemory", {}), device_(device), figure_(figure) {
  if (!detail::backend()->memory(device))
    throw InputError("device memory is counted for a GPU, but the device is ", device);
}

void DeviceMemory::accumulate(MetricState& state, const MetricInputs& /*inputs*/) const {
  const auto [allocated, peak, reserved] = *detail::backend()->memory(device_);
  state[bytes_].clamp_min_(figure_ == MemoryFigure::peak ? peak
                                                         : (figure_ == MemoryFigure::allocated ? allocated : reserved));
}

}  // namespace kindling
