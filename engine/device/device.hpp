#pragma once

#include <string_view>
#include <vector>

#include <ATen/core/Tensor.h>

namespace kindling {

/// The CPU, then each accelerator that is present.
[[nodiscard]] std::vector<at::Device> available_devices();

/// The device of that name, such as "cpu", "cuda" or "cuda:1". "auto" is the first GPU if there is one, else the CPU.
/// One that is absent is an error that lists those present.
[[nodiscard]] at::Device choose_device(std::string_view name = "auto");

/// `tensor` on `device`, without making the host wait: from the CPU it goes through pinned memory.
[[nodiscard]] at::Tensor upload(const at::Tensor& tensor, at::Device device);

namespace detail {
at::Device choose_device_among(std::string_view name, const std::vector<at::Device>& devices);
/// Pinned host memory, for asynchronous copies to and from a device. LibTorch does not reuse it until they are done.
at::Tensor pinned_empty(at::IntArrayRef shape, at::ScalarType dtype);
}  // namespace detail

}  // namespace kindling
