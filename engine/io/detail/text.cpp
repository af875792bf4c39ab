#include <kindling/engine/io/detail/text.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

namespace kindling::detail {
namespace {

void append_utf8(std::string& text, char32_t code) {
  const int tail = code < 0x80 ? 0 : (code < 0x800 ? 1 : (code < 0x10000 ? 2 : 3));
  constexpr std::array<char32_t, 4> lead{0x00, 0xc0, 0xe0, 0xf0};
  text += static_cast<char>(lead.at(tail) | (code >> (6 * tail)));
  for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3f));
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

// The bytes of the UTF-8 character at the start, or 0 if there is none. Overlong forms and surrogates are none.
size_t character_length(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) return 1;
  if (length == 1 || length > std::min<size_t>(4, bytes.size())) return 0;
  char32_t code = lead & (0x7f >> length);
  for (const char byte : bytes.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  constexpr std::array<char32_t, 3> least{0x80, 0x800, 0x10000};
  return code >= least.at(length - 2) && code <= 0x10ffff && code >> 11 != 0x1b ? length : 0;
}

// Returns how many bytes it took: all, or all but the last few, which may begin a character.
size_t append_mended(std::string_view bytes, bool last, std::string& text) {
  size_t copied = 0;
  size_t at = 0;
  while (at < bytes.size()) {
    if (uint64_t word = 0; at + sizeof word <= bytes.size()) {
      std::memcpy(&word, bytes.data() + at, sizeof word);
      if ((word & 0x8080808080808080) == 0) {
        at += sizeof word;
        continue;
      }
    }
    if (const size_t length = character_length(bytes.substr(at)); length > 0) {
      at += length;
      continue;
    }
    if (!last && bytes.size() - at < 4) break;
    text.append(bytes.substr(copied, at - copied)).append(from_windows_1252(bytes.substr(at, 1)));
    copied = ++at;
  }
  text.append(bytes.substr(copied, at - copied));
  return at;
}

}  // namespace

void TextDecoder::decode(std::string_view bytes, bool last, std::string& text) {
  if (!form_) {
    if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
    form_ = Form::bytes;
    if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
      form_ = bytes[0] == '\xfe' ? Form::big_endian : Form::little_endian;
      bytes.remove_prefix(2);
    } else if (bytes.size() >= 2 && (bytes[0] == 0) != (bytes[1] == 0)) {
      form_ = bytes[0] == 0 ? Form::big_endian : Form::little_endian;
    }
  }
  std::string joined = std::exchange(unfinished_, {});
  if (!joined.empty()) bytes = joined.append(bytes);

  size_t taken = bytes.size() / 2 * 2;
  if (form_ == Form::bytes) {
    taken = append_mended(bytes, last, text);
  } else {
    const bool big_endian = form_ == Form::big_endian;
    const bool in_pair = taken > 0 && (bytes[taken - (big_endian ? 2 : 1)] & 0xfc) == 0xd8;
    if (in_pair && !last) taken -= 2;
    text += from_utf16(bytes.substr(0, taken), big_endian);
  }
  unfinished_ = bytes.substr(taken);
}

std::string to_utf8(std::string_view bytes) {
  std::string text;
  TextDecoder().decode(bytes, /*last=*/true, text);
  return text;
}

}  // namespace kindling::detail
