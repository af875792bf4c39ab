#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <vector>

namespace kindling::detail {

inline constexpr int64_t most_image_side = 32'768;
inline constexpr int64_t most_image_pixels = 120'000'000;

/// An image as its file stores it.
struct Picture {
  int64_t height = 0;
  int64_t width = 0;
  /// 1 for grey, and 3 for RGB.
  int64_t channels = 0;
  /// As EXIF numbers them. From 5 on, height and width are swapped for display.
  int orientation = 1;
  /// 8 or 16.
  int bits = 8;
  /// `[height, width, channels]`. With 16 bits they are in `deep_pixels`.
  std::vector<uint8_t> pixels{};
  std::vector<uint16_t> deep_pixels{};
};

/// `pixels` have 8 bits whatever the file has, and `deep_pixels` have 16 if the file does.
enum class ImagePart { header, pixels, deep_pixels };

/// Whether a file begins as a JPEG or a PNG does.
bool has_image_signature(const std::filesystem::path& path);

/// Reads a JPEG or a PNG, as its content tells. Transparency is laid over white. Every error names the file.
Picture read_picture(const std::filesystem::path& path, ImagePart part);

/// The decoders, whose errors give just the cause.
Picture read_jpeg(std::FILE* file, ImagePart part);
Picture read_png(std::FILE* file, ImagePart part);
/// Throws if the size is past the limits.
void require_allowed_size(const Picture& picture);

}  // namespace kindling::detail
