#include <kindling/handlers/detail/png.hpp>

#include <zlib.h>

#include <kindling/engine/base/error.hpp>

namespace kindling::detail {
namespace {

std::string big_endian_32(uint64_t value) {
  std::string bytes;
  for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(value >> shift);
  return bytes;
}

std::string png_chunk(const std::string& type, const std::string& data) {
  const std::string body = type + data;
  const uLong crc = crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
  return big_endian_32(data.size()) + body + big_endian_32(crc);
}

std::string deflated(const std::string& bytes) {
  uLongf size = compressBound(bytes.size());
  std::string packed(size, '\0');
  const int code = compress(reinterpret_cast<Bytef*>(packed.data()), &size,
                            reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  if (code != Z_OK) throw Error("zlib cannot compress an image: ", zError(code));
  packed.resize(size);
  return packed;
}

}  // namespace

std::string png_file(const at::Tensor& image) {
  const at::Tensor pixels = image.contiguous();
  const int64_t channels = pixels.size(2);
  const int64_t row_bytes = pixels.size(1) * channels;
  std::string rows;
  for (int64_t row = 0; row < pixels.size(0); ++row) {
    rows += '\0';  // No filter.
    rows.append(static_cast<const char*>(pixels.const_data_ptr()) + row * row_bytes, row_bytes);
  }
  constexpr char depth = 8;
  const auto colour_type = static_cast<char>(channels == 1 ? 0 : (channels == 3 ? 2 : 6));
  const std::string header =
      big_endian_32(pixels.size(1)) + big_endian_32(pixels.size(0)) + std::string{depth, colour_type, 0, 0, 0};
  return "\x89PNG\r\n\x1a\n" + png_chunk("IHDR", header) + png_chunk("IDAT", deflated(rows)) + png_chunk("IEND", "");
}

}  // namespace kindling::detail
