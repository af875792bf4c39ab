#pragma once

#include <filesystem>
#include <span>

#include <kindling/engine/data/dataset.hpp>

namespace kindling {

/// What every image is made into.
struct ImageFormat {
  /// 1 for grey, or 3 for RGB.
  int64_t channels = 3;
  int64_t height = 224;
  int64_t width = 224;
  /// The length that the short side is scaled to, before the centre is cut out. With 0, the image just covers that.
  int64_t resize = 0;
};

/// JPEG and PNG files as `[files, channels, height, width]` bytes, upright, decoded on LibTorch's threads. It throws
/// for the first that is broken, or is past 32,768 pixels a side or 120 million in all.
[[nodiscard]] at::Tensor read_images(std::span<const std::filesystem::path> files, const ImageFormat& format = {},
                                     Backing backing = Backing::automatic);

namespace detail {
/// Throws unless images can be made into that.
void require_valid(const ImageFormat& format);
}  // namespace detail

}  // namespace kindling
