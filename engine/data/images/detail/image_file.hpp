#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <limits>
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

/// Whether a file begins as a JPEG, a PNG or a WebP does.
bool has_image_signature(const std::filesystem::path& path);

/// Reads a JPEG, a PNG or a WebP's first frame, as its content tells. Transparency is laid over white. Every error
/// names the file.
Picture read_picture(const std::filesystem::path& path, ImagePart part);

/// The decoders, whose errors give just the cause.
Picture read_jpeg(std::FILE* file, ImagePart part);
Picture read_png(std::FILE* file, ImagePart part);
Picture read_webp(std::FILE* file, ImagePart part);
/// Throws if the size is past the limits.
void require_allowed_size(const Picture& picture);

/// Drops the alpha that follows each pixel's `channels` values.
template <class Value>
void lay_over_white(std::vector<Value>& pixels, size_t channels) {
  constexpr uint64_t white = std::numeric_limits<Value>::max();
  const size_t count = pixels.size() / (channels + 1);
  for (size_t i = 0; i < count; ++i) {
    const Value* pixel = &pixels[i * (channels + 1)];
    const uint64_t alpha = pixel[channels];
    for (size_t c = 0; c < channels; ++c) {
      pixels[i * channels + c] = static_cast<Value>((pixel[c] * alpha + white * (white - alpha) + white / 2) / white);
    }
  }
  pixels.resize(count * channels);
}

}  // namespace kindling::detail
