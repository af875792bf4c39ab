#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>

// These take UTF-8, and throw an InputError if it is not valid.
namespace kindling::detail {

[[nodiscard]] constexpr bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }
/// Takes the first character off text that is not empty. It checks nothing.
constexpr std::string_view take_character(std::string_view& text) {
  size_t size = 1;
  while (size < text.size() && continues_character(text[size])) ++size;
  return std::exchange(text, text.substr(size)).substr(0, size);
}
void for_each_grapheme(std::string_view text, const std::function<void(std::string_view)>& take);
[[nodiscard]] std::u32string code_points(std::string_view text);
void append_utf8(char32_t point, std::string& text);
/// With U+FFFD for each byte that is no part of a character. It takes any bytes.
[[nodiscard]] std::string mended_utf8(std::string_view bytes);
void require_utf8(std::string_view text);

/// Without the white space at that end.
[[nodiscard]] std::string_view without_leading_spaces(std::string_view text);
[[nodiscard]] std::string_view without_trailing_spaces(std::string_view text);

/// `form` is NFC, NFD, NFKC or NFKD.
[[nodiscard]] std::string normal_form(std::string_view text, std::string_view form);
[[nodiscard]] std::string lower_case(std::string_view text);
/// Without nonspacing marks, and with `all`, without the other marks too.
[[nodiscard]] std::string without_marks(std::string_view text, bool all);
/// Without control characters, and with a plain space for any white space.
[[nodiscard]] std::string without_controls(std::string_view text);
/// With a space on either side of each CJK ideograph.
[[nodiscard]] std::string with_ideographs_apart(std::string_view text);

}  // namespace kindling::detail
