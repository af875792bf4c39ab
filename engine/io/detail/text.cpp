#include <kindling/engine/io/detail/text.hpp>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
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
  std::array<char, 1024> buffer{};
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

size_t leading_ascii(std::string_view bytes) {
  size_t at = 0;
  for (uint64_t word = 0; at + sizeof word <= bytes.size(); at += sizeof word) {
    std::memcpy(&word, bytes.data() + at, sizeof word);
    if ((word & 0x8080808080808080) != 0) break;
  }
  while (at < bytes.size() && (bytes[at] & 0x80) == 0) ++at;
  return at;
}

}  // namespace

TextDecoder::TextDecoder(std::string encoding)
    : encoding_(std::move(encoding)), converter_(open_converter(encoding_.empty() ? "WINDOWS-1252" : encoding_)) {}

void TextDecoder::begin(std::string_view& bytes) {
  const bool has_utf8_mark = bytes.starts_with("\xef\xbb\xbf");
  const bool has_utf16_mark =
      (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) && !encoding_.ends_with("32");
  if (has_utf16_mark || (encoding_.empty() && bytes.size() >= 2 && (bytes[0] == 0) != (bytes[1] == 0))) {
    converter_ = open_converter(bytes[0] == '\xfe' || bytes[0] == 0 ? "UTF-16BE" : "UTF-16LE");
    unit_ = 2;
  } else if (encoding_.empty()) {
    utf8_check_ = open_converter("UTF-8", "UTF-16LE");
  } else if (has_utf8_mark) {
    converter_ = open_converter("UTF-8");
  }
  bytes.remove_prefix(has_utf8_mark ? 3 : (has_utf16_mark ? 2 : 0));
}

size_t TextDecoder::convert(std::string_view& bytes, bool last, std::string& text) const {
  // Windows itself takes the five bytes that its encoding leaves undefined.
  const bool forgives = encoding_.empty() || encoding_.ends_with("1252");
  size_t flaw = std::string::npos;
  while (!bytes.empty()) {
    const int error = run_converter(converter_, bytes, text);
    if (error == 0 || (error == EINVAL && !last) || bytes.size() < unit_) break;
    if (!forgives) flaw = std::min(flaw, text.size());
    text += "\ufffd";
    bytes.remove_prefix(unit_);
  }
  return flaw;
}

size_t TextDecoder::convert_lines(std::string_view& bytes, bool last, std::string& text) const {
  constexpr size_t most_line_bytes = size_t{1} << 24;  // No reader takes a longer line.
  const size_t whole = last || bytes.size() > most_line_bytes ? bytes.size() : bytes.find_last_of("\r\n") + 1;
  std::string_view lines = bytes.substr(0, whole);
  bytes.remove_prefix(whole);
  size_t flaw = std::string::npos;
  std::string unused;
  while (true) {
    const size_t ascii = leading_ascii(lines);
    text += lines.substr(0, ascii);
    lines.remove_prefix(ascii);
    if (lines.empty()) return flaw;
    std::string_view rest_of_line(lines.begin(),
                                  std::ranges::find_if(lines, [](char c) { return c == '\n' || c == '\r'; }));
    lines.remove_prefix(rest_of_line.size());
    unused.clear();
    if (std::string_view checked = rest_of_line; run_converter(utf8_check_, checked, unused) == 0) {
      text += rest_of_line;
    } else {
      flaw = std::min(flaw, text.size());
      convert(rest_of_line, /*last=*/true, text);
    }
  }
}

size_t TextDecoder::decode(std::string_view bytes, bool last, std::string& text) {
  if (!std::exchange(has_begun_, true)) begin(bytes);
  std::string joined = std::exchange(unfinished_, {});
  if (!joined.empty()) bytes = joined.append(bytes);
  const size_t flaw = utf8_check_ ? convert_lines(bytes, last, text) : convert(bytes, last, text);
  unfinished_ = bytes;
  // Given no input, iconv hands out a letter that it has held back for a combining accent.
  if (std::string_view none; last) run_converter(converter_, none, text);
  return flaw;
}

std::string windows_bytes(std::string_view text) {
  if (leading_ascii(text) == text.size()) return std::string(text);
  thread_local const auto converter = open_converter("UTF-8", "WINDOWS-1252");
  std::string bytes;
  for (; run_converter(converter, text, bytes) != 0; text.remove_prefix(1)) bytes += text.front();
  return bytes;
}

}  // namespace kindling::detail
