#include <kindling/engine/data/text/detail/unicode.hpp>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include <utf8proc.h>

#include <kindling/engine/base/error.hpp>

namespace kindling::detail {
namespace {

constexpr char32_t replacement_character = 0xfffd;

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}
utf8proc_category_t category_of(char32_t point) { return utf8proc_category(static_cast<utf8proc_int32_t>(point)); }

// Takes the first character off the text.
char32_t take_point(std::string_view& text) {
  utf8proc_int32_t point = 0;
  const utf8proc_ssize_t length = utf8proc_iterate(bytes_of(text), std::ssize(text), &point);
  if (length <= 0) throw InputError("the text is not valid UTF-8");
  text.remove_prefix(length);
  return point;
}

// `append` is given each character, and the result so far.
template <class Append>
std::string rewritten(std::string_view text, const Append& append) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) append(take_point(text), result);
  return result;
}

bool is_white_space(char32_t point) {
  const auto category = category_of(point);
  return (point >= '\t' && point <= '\r') || point == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

// The blocks that BERT counts.
bool is_ideograph(char32_t point) {
  constexpr std::array<std::pair<char32_t, char32_t>, 7> blocks{{{0x3400, 0x4dbf},
                                                                 {0x4e00, 0x9fff},
                                                                 {0xf900, 0xfaff},
                                                                 {0x20000, 0x2a6df},
                                                                 {0x2a700, 0x2b81f},
                                                                 {0x2b920, 0x2ceaf},
                                                                 {0x2f800, 0x2fa1f}}};
  return std::ranges::any_of(blocks, [&](const auto& block) { return point >= block.first && point <= block.second; });
}

}  // namespace

void for_each_grapheme(std::string_view text, const std::function<void(std::string_view)>& take) {
  utf8proc_int32_t state = 0;
  utf8proc_int32_t previous = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t size = text.size() - rest.size();
    const auto point = static_cast<utf8proc_int32_t>(take_point(rest));
    if (utf8proc_grapheme_break_stateful(std::exchange(previous, point), point, &state) && size > 0)
      take(std::exchange(text, text.substr(size)).substr(0, size));
  }
  if (!text.empty()) take(text);
}

std::u32string code_points(std::string_view text) {
  std::u32string points;
  while (!text.empty()) points += take_point(text);
  return points;
}

void append_utf8(char32_t point, std::string& text) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(static_cast<utf8proc_int32_t>(point), bytes.data()));
}

std::string mended_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    utf8proc_int32_t point = 0;
    const utf8proc_ssize_t length = utf8proc_iterate(bytes_of(bytes), std::ssize(bytes), &point);
    append_utf8(length > 0 ? point : replacement_character, text);
    bytes.remove_prefix(std::max<utf8proc_ssize_t>(length, 1));
  }
  return text;
}

void require_utf8(std::string_view text) {
  while (!text.empty()) take_point(text);
}

std::string_view without_leading_spaces(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && is_white_space(take_point(rest));) text = rest;
  return text;
}

std::string_view without_trailing_spaces(std::string_view text) {
  size_t length = 0;
  for (std::string_view rest = text; !rest.empty();) {
    if (!is_white_space(take_point(rest))) length = text.size() - rest.size();
  }
  return text.substr(0, length);
}

std::string normal_form(std::string_view text, std::string_view form) {
  if (std::ranges::all_of(text, [](char letter) { return static_cast<unsigned char>(letter) < 0x80; }))
    return std::string(text);
  const int options = (form.ends_with('C') ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) | UTF8PROC_STABLE |
                      (form.starts_with("NFK") ? UTF8PROC_COMPAT : 0);
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t length =
      utf8proc_map(bytes_of(text), std::ssize(text), &mapped, static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<void, void (*)(void*)> owner(mapped, std::free);
  if (length < 0) throw InputError("the text cannot be normalized: ", utf8proc_errmsg(length));
  return {mapped, mapped + length};
}

std::string lower_case(std::string_view text) {
  return rewritten(text, [](char32_t point, std::string& result) {
    append_utf8(utf8proc_tolower(static_cast<utf8proc_int32_t>(point)), result);
    if (point == U'İ') append_utf8(0x307, result);  // The only letter whose lower case is two characters.
  });
}

std::string without_marks(std::string_view text, bool all) {
  return rewritten(text, [all](char32_t point, std::string& result) {
    const auto category = category_of(point);
    const bool is_other_mark = category == UTF8PROC_CATEGORY_MC || category == UTF8PROC_CATEGORY_ME;
    if (category != UTF8PROC_CATEGORY_MN && !(all && is_other_mark)) append_utf8(point, result);
  });
}

std::string without_controls(std::string_view text) {
  return rewritten(text, [](char32_t point, std::string& result) {
    const auto category = category_of(point);
    const bool is_control = category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
                            category == UTF8PROC_CATEGORY_CO || point == replacement_character;
    if (!is_control || point == '\t' || point == '\n' || point == '\r')
      append_utf8(is_white_space(point) ? U' ' : point, result);
  });
}

std::string with_ideographs_apart(std::string_view text) {
  return rewritten(text, [](char32_t point, std::string& result) {
    const char* gap = is_ideograph(point) ? " " : "";
    append_utf8(point, result += gap);
    result += gap;
  });
}

}  // namespace kindling::detail
