#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kindling::detail {

template <class Unsigned>
std::string little_endian(Unsigned value) {
  std::string bytes;
  for (size_t i = 0; i < sizeof value; ++i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

/// A protobuf message, built field by field. Kindling only writes such messages, and a few kinds of field serve.
struct Proto {
  Proto& integer(int field, uint64_t value) { return varint(field << 3).varint(value); }
  Proto& float64(int field, double value) {
    return varint(field << 3 | 1).raw(little_endian(std::bit_cast<uint64_t>(value)));
  }
  Proto& float32(int field, float value) {
    return varint(field << 3 | 5).raw(little_endian(std::bit_cast<uint32_t>(value)));
  }
  Proto& text(int field, std::string_view value) { return varint(field << 3 | 2).varint(value.size()).raw(value); }
  Proto& message(int field, const Proto& value) { return text(field, value.bytes); }
  Proto& packed(int field, const std::vector<double>& values) {
    std::string all;
    for (const double value : values) all += little_endian(std::bit_cast<uint64_t>(value));
    return text(field, all);
  }

  Proto& varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
    bytes += static_cast<char>(value);
    return *this;
  }
  Proto& raw(std::string_view more) {
    bytes += more;
    return *this;
  }

  std::string bytes;
};

}  // namespace kindling::detail
