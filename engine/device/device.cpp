#include <kindling/engine/device/device.hpp>

#include <algorithm>

#include <ATen/DeviceAccelerator.h>
#include <ATen/ops/empty.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>

namespace kindling {

std::vector<at::Device> available_devices() {
  std::vector<at::Device> devices{at::kCPU};
  // Apple's MPS has no float64, which the metrics need.
  if (const auto type = at::getAccelerator(/*checked=*/false); type && *type != at::kMPS) {
    for (c10::DeviceIndex index = 0; index < at::accelerator::deviceCount(); ++index)
      devices.emplace_back(*type, index);
  }
  return devices;
}

at::Device detail::choose_device_among(std::string_view name, const std::vector<at::Device>& devices) {
  if (name == "auto") return devices.at(devices.size() > 1 ? 1 : 0);
  std::vector<std::string> names;
  for (const at::Device& device : devices) {
    if (name == device.str() || name == c10::DeviceTypeName(device.type(), /*lower_case=*/true)) return device;
    names.push_back(device.str());
  }
  throw InputError("there is no device \"", name, "\"; the devices here are: ", join(names));
}

at::Device choose_device(std::string_view name) {
  return name == "cpu" ? at::Device(at::kCPU) : detail::choose_device_among(name, available_devices());
}

at::Tensor detail::pinned_empty(at::IntArrayRef shape, at::ScalarType dtype) {
  return at::empty(shape, at::dtype(dtype).pinned_memory(true));
}

at::Tensor upload(const at::Tensor& tensor, at::Device device) {
  if (tensor.device() == device || device.is_cpu()) return tensor.to(device);
  if (!tensor.is_cpu() || tensor.is_pinned()) return tensor.to(device, /*non_blocking=*/true);
  return detail::pinned_empty(tensor.sizes(), tensor.scalar_type()).copy_(tensor).to(device, /*non_blocking=*/true);
}

}  // namespace kindling
