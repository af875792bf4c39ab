#pragma once

#include <filesystem>
#include <span>

#include <kindling/engine/data/dataset.hpp>

namespace kindling {

/// The channels, the size and the depth that every image is converted to.
struct ImageFormat {
  /// 1 for grey, or 3 for RGB.
  int64_t channels = 3;
  int64_t height = 224;
  int64_t width = 224;
  /// The length that the short side is scaled to, before the centre is cropped. With 0, the image is scaled to the
  /// smallest size that covers `height` and `width`.
  int64_t resize = 0;
  /// 8 for bytes, or 16 for int32 from 0 to 65,535. A file of another depth is scaled to that range.
  int64_t bits = 8;
};

/// Decodes JPEG, PNG and WebP files on LibTorch's threads, applies their EXIF orientation, and returns pixels of the
/// shape
/// `[files, channels, height, width]`. Throws for the first image that is broken, or has more than 32,768 pixels a side
/// or 120 million pixels in all.
[[nodiscard]] at::Tensor read_images(std::span<const std::filesystem::path> files, const ImageFormat& format = {},
                                     Backing backing = Backing::automatic);

namespace detail {
inline constexpr const char* whole_pictures = "whole_input";
inline constexpr const char* picture_extent = "extent";

/// "input" as `read_images` gives it, and the two columns that `ImageFolderOptions::keeps_whole` adds.
[[nodiscard]] Dataset read_cropped_and_whole(std::span<const std::filesystem::path> files, const ImageFormat& format,
                                             Backing backing);
/// The rows without those two columns.
[[nodiscard]] Dataset without_whole_images(const Dataset& rows);
/// An image's height and width once it is upright.
[[nodiscard]] std::pair<int64_t, int64_t> upright_size(const std::filesystem::path& file);
/// Throws unless images can be made into that.
void require_valid(const ImageFormat& format);
/// The column "input" for what `read_images` has returned. Its batches are float32, from 0 for black to 1 for white.
[[nodiscard]] Column image_column(const at::Tensor& pixels);
}  // namespace detail

}  // namespace kindling
