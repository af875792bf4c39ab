#include <kindling/engine/io/detail/text.hpp>

#include <algorithm>
#include <array>
#include <cerrno>
#include <clocale>
#include <cstdint>
#include <cstring>
#include <cwctype>
#include <functional>
#include <numeric>
#include <utility>

#include <iconv.h>

#include <kindling/engine/base/error.hpp>

namespace kindling::detail {
namespace {

std::shared_ptr<void> open_converter(const std::string& from, const char* to = "UTF-8") {
  iconv_t converter = iconv_open(to, from.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1)
    throw InputError("the encoding \"", from, "\" is unknown; `iconv -l` lists the names, such as windows-1250");
  return {converter, iconv_close};
}

// Moves `bytes` past all that it could convert. Returns 0, or EILSEQ, or EINVAL if they end within a character.
int run_converter(const std::shared_ptr<void>& converter, std::string_view& bytes, std::string& text) {
  std::array<char, 4096> buffer{};
  for (int error = E2BIG;;) {
    if (error != E2BIG) return error;
    char* in = const_cast<char*>(bytes.data());
    char* out = buffer.data();
    size_t left = bytes.size();
    size_t room = buffer.size();
    error = iconv(converter.get(), &in, &left, &out, &room) == static_cast<size_t>(-1) ? errno : 0;
    text.append(buffer.data(), out);
    bytes.remove_prefix(bytes.size() - left);
  }
}

// Most tables are, and iconv would take as long to copy them as it takes to parse them.
bool is_ascii(std::string_view bytes) {
  uint64_t seen = 0;
  for (uint64_t word = 0; bytes.size() >= sizeof(word); bytes.remove_prefix(sizeof(word))) {
    std::memcpy(&word, bytes.data(), sizeof(word));
    seen |= word;
  }
  return (std::accumulate(bytes.begin(), bytes.end(), seen, std::bit_or()) & 0x8080808080808080) == 0;
}

}  // namespace

TextDecoder::TextDecoder(const std::string& encoding)
    : encoding_(encoding.empty() ? "UTF-8" : encoding), converter_(open_converter(encoding_)) {}

bool TextDecoder::decode(std::string_view bytes, bool last, std::string& text) {
  using namespace std::string_view_literals;
  constexpr std::array marks{std::pair{"\xef\xbb\xbf"sv, "UTF-8"}, std::pair{"\xff\xfe\0\0"sv, "UTF-32LE"},
                             std::pair{"\0\0\xfe\xff"sv, "UTF-32BE"}, std::pair{"\xff\xfe"sv, "UTF-16LE"},
                             std::pair{"\xfe\xff"sv, "UTF-16BE"}};
  const auto* mark = std::ranges::find_if(marks, [&](const auto& each) { return bytes.starts_with(each.first); });
  if (!std::exchange(has_begun_, true) && mark != marks.end()) {
    has_mark_ = true;
    converter_ = open_converter(encoding_ = mark->second);
    bytes.remove_prefix(mark->first.size());
  }
  std::string joined = std::exchange(unfinished_, {});
  if (!joined.empty()) bytes = joined.append(bytes);
  if (encoding_ == "UTF-8" && is_ascii(bytes)) text += std::exchange(bytes, {});
  const int error = run_converter(converter_, bytes, text);
  unfinished_ = bytes;
  // Given no input, iconv hands out a letter that it has held back for a combining accent.
  if (std::string_view none; last) run_converter(converter_, none, text);
  return error == 0 || (error == EINVAL && !last);
}

std::string TextDecoder::fault() const {
  const std::string invalid = "is not valid " + encoding_;
  if (has_mark_) return invalid + R"(, which the byte-order mark gives as the "encoding")";
  return invalid + R"(; name the file's "encoding", or for eval and predict give --encoding)" +
         (encoding_ == "UTF-8" ? R"(; that of a file from Excel is often "windows-1252")" : "");
}

std::string unicode_text(std::string_view bytes, const std::string& origin) {
  std::string text;
  if (TextDecoder().decode(bytes, /*last=*/true, text) && text.find('\0') == std::string::npos) return text;
  throw InputError(origin, ':', 1 + line_breaks_in(std::string_view(text).substr(0, text.find('\0'))),
                   ": this line is not UTF-8; save the file in that encoding");
}

int64_t line_breaks_in(std::string_view text) {
  return std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r'));
}

std::wstring without_case(std::string_view text) {
  static auto* const unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const std::string wide = convert_text(text, "UTF-8", "WCHAR_T");
  std::wstring letters(wide.size() / sizeof(wchar_t), L' ');
  std::memcpy(letters.data(), wide.data(), wide.size());
  for (wchar_t& letter : letters)
    letter = static_cast<wchar_t>(unicode != nullptr ? towupper_l(letter, unicode) : std::towupper(letter));
  return letters;
}

std::string convert_text(std::string_view& bytes, const std::string& from, const char* to) {
  std::string text;
  run_converter(open_converter(from, to), bytes, text);
  return text;
}

}  // namespace kindling::detail
