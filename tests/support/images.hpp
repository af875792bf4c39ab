#pragma once

#include "support/files.hpp"

namespace test {

inline std::string big_endian(uint64_t number) {
  std::string bytes;
  for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(number >> shift);
  return bytes;
}

inline std::string png_chunk(const std::string& type, const std::string& data) {
  const std::string body = type + data;
  return big_endian(data.size()) + body +
         big_endian(crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size()));
}

enum class PngColour : char { grey = 0, rgb = 2, palette = 3, grey_alpha = 4, rgba = 6 };

/// `chunks` go between the header and the pixels.
inline std::string png_file(int64_t width, int64_t height, const Strings& rows, PngColour colour = PngColour::grey,
                            char depth = 8, const std::string& chunks = {}) {
  std::string unfiltered;
  for (const std::string& row : rows) unfiltered += '\0' + row;
  uLongf size = compressBound(unfiltered.size());
  std::string packed(size, '\0');
  compress(reinterpret_cast<Bytef*>(packed.data()), &size, reinterpret_cast<const Bytef*>(unfiltered.data()),
           unfiltered.size());
  const std::string header =
      big_endian(width) + big_endian(height) + std::string{depth, static_cast<char>(colour), 0, 0, 0};
  return "\x89PNG\r\n\x1a\n" + png_chunk("IHDR", header) + chunks + png_chunk("IDAT", packed.substr(0, size)) +
         png_chunk("IEND", "");
}

inline std::string plain_png(int64_t width, int64_t height, int grey) {
  return png_file(width, height, Strings(height, std::string(width, static_cast<char>(grey))));
}

/// Of 16 bits.
inline std::string deep_png(int64_t width, int64_t height, int grey) {
  std::string row;
  for (int64_t x = 0; x < width; ++x) row += big_endian(grey).substr(2);
  return png_file(width, height, Strings(height, row), PngColour::grey, 16);
}

}  // namespace test
