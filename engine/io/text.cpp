#include <kindling/engine/io/text.hpp>

#include <array>
#include <bit>
#include <cstdint>

namespace kindling::detail {
namespace {

void append_utf8(std::string& text, char32_t code) {
  const int tail = code < 0x80 ? 0 : (code < 0x800 ? 1 : (code < 0x10000 ? 2 : 3));
  constexpr std::array<char32_t, 4> lead{0x00, 0xc0, 0xe0, 0xf0};
  text += static_cast<char>(lead.at(tail) | (code >> (6 * tail)));
  for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3f));
}

bool is_utf8(std::string_view bytes) {
  int awaited = 0;
  for (const char byte : bytes) {
    const int ones = std::countl_one(static_cast<uint8_t>(byte));
    if ((ones == 1) != (awaited > 0) || ones > 4) return false;
    awaited = ones > 1 ? ones - 1 : awaited - ones;
  }
  return awaited == 0;
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit_at = [&](size_t at) -> char32_t {
    return static_cast<uint8_t>(bytes[at + (big_endian ? 0 : 1)]) << 8 |
           static_cast<uint8_t>(bytes[at + (big_endian ? 1 : 0)]);
  };
  std::string text;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t code = unit_at(at);
    if (code >> 10 == 0x36 && at + 3 < bytes.size() && unit_at(at + 2) >> 10 == 0x37) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10) + (unit_at(at) & 0x3ff);
    }
    append_utf8(text, code >> 11 == 0x1b ? U'\ufffd' : code);
  }
  return text;
}

std::string from_windows_1252(std::string_view bytes) {
  // Where it differs from Latin-1, from 0x80 on.
  constexpr std::u32string_view upper = U"€\ufffd‚ƒ„…†‡ˆ‰Š‹Œ\ufffdŽ\ufffd\ufffd‘’“”•–—˜™š›œ\ufffdžŸ";
  std::string text;
  for (const char byte : bytes) {
    const auto code = static_cast<uint8_t>(byte);
    append_utf8(text, code >= 0x80 && code < 0xa0 ? upper[code - 0x80] : code);
  }
  return text;
}

}  // namespace

std::string to_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  if (bytes.starts_with("\xff\xfe")) return from_utf16(bytes.substr(2), /*big_endian=*/false);
  if (bytes.starts_with("\xfe\xff")) return from_utf16(bytes.substr(2), /*big_endian=*/true);
  if (bytes.size() >= 2 && (bytes[0] == 0) != (bytes[1] == 0)) return from_utf16(bytes, /*big_endian=*/bytes[0] == 0);
  return is_utf8(bytes) ? std::string(bytes) : from_windows_1252(bytes);
}

}  // namespace kindling::detail
