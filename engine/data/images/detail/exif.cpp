#include <kindling/engine/data/images/detail/exif.hpp>

#include <cstdint>

namespace kindling::detail {

int exif_orientation(std::string_view tiff) noexcept {
  const bool big_endian = tiff.starts_with("MM");
  // Past the end it is 0, which is no valid count, tag or orientation.
  const auto number = [&](uint64_t at, uint64_t width) {
    uint64_t value = 0;
    for (uint64_t i = 0; at + width <= tiff.size() && i < width; ++i) {
      value = value << 8 | static_cast<uint8_t>(tiff[at + (big_endian ? i : width - 1 - i)]);
    }
    return value;
  };
  if ((!big_endian && !tiff.starts_with("II")) || number(2, 2) != 42) return 1;

  constexpr uint64_t orientation_tag = 0x0112;
  constexpr uint64_t long_type = 4;
  const uint64_t directory = number(4, 4);
  // An entry is a tag, a type, a count and a value, of 2, 2, 4 and 4 bytes.
  for (uint64_t left = number(directory, 2), at = directory + 2; left > 0 && at < tiff.size(); --left, at += 12) {
    if (number(at, 2) != orientation_tag) continue;
    const uint64_t value = number(at + 8, number(at + 2, 2) == long_type ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

}  // namespace kindling::detail
