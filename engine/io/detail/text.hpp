#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace kindling::detail {

/// Turns a file that comes in pieces into UTF-8 with no byte-order mark. The result does not depend on where the pieces
/// end.
class TextDecoder {
 public:
  /// `encoding` is a name that iconv knows, and only a byte-order mark overrules it. With no name, a file with a NUL in
  /// one of its first two bytes is UTF-16. In any other file, a line that is not UTF-8 is Windows-1252.
  explicit TextDecoder(std::string encoding = {});

  /// Appends what is complete so far to `text`. The first piece must have three bytes, unless it is the last. Returns
  /// the place in `text` of the first bytes that were not valid in the named encoding, or with no name of the first
  /// line that was taken as Windows-1252. That is `npos` if there are none.
  size_t decode(std::string_view bytes, bool last, std::string& text);

 private:
  void begin(std::string_view& bytes);
  size_t convert(std::string_view& bytes, bool last, std::string& text) const;
  size_t convert_lines(std::string_view& bytes, bool last, std::string& text) const;

  std::string encoding_;
  std::shared_ptr<void> converter_;
  /// Null unless each line is guessed at.
  std::shared_ptr<void> utf8_check_;
  /// How many bytes are passed over where the encoding has no character.
  size_t unit_ = 1;
  bool has_begun_ = false;
  std::string unfinished_;
};

/// The text with each character that Windows-1252 has as its byte there. Release 0.1.0 read some runs of Windows-1252
/// bytes as one UTF-8 character, and the names and labels that it stored give the same bytes here as the right ones.
std::string windows_bytes(std::string_view text);

}  // namespace kindling::detail
