#pragma once

#include <string>

#include <ATen/core/Tensor.h>

namespace kindling::detail {

/// The PNG file of a uint8 CPU tensor of shape [height, width, channels], with 1, 3 or 4 channels.
[[nodiscard]] std::string png_file(const at::Tensor& image);

}  // namespace kindling::detail
