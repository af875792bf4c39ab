#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace kindling::detail {

/// Turns a file that comes in pieces into UTF-8 with no byte-order mark. The result does not depend on where the pieces
/// end.
class TextDecoder {
 public:
  /// `encoding` is a name that iconv knows, or empty for UTF-8. Only a byte-order mark overrules it.
  explicit TextDecoder(const std::string& encoding = {});

  /// Appends what is complete so far to `text`. At invalid bytes it stops, and returns false. The first piece must have
  /// four bytes, unless it is the last.
  [[nodiscard]] bool decode(std::string_view bytes, bool last, std::string& text);
  /// The end of a message about a line for which `decode` has returned false.
  [[nodiscard]] std::string fault() const;

 private:
  std::string encoding_;
  std::shared_ptr<void> converter_;
  bool has_begun_ = false;
  bool has_mark_ = false;
  std::string unfinished_;
};

/// A message about decoded text that has a NUL.
inline constexpr const char* nul_fault =
    R"(this is not a text file: it holds NUL bytes; for UTF-16 with no byte-order mark, set "encoding" to "utf-16le")";

/// A whole file that is UTF-8, or what its byte-order mark says. The error for any other names `origin` and the line.
std::string unicode_text(std::string_view bytes, const std::string& origin);

/// How many lines end in this text, whichever line breaks it has.
int64_t line_breaks_in(std::string_view text);

/// The same for two texts in UTF-8 that differ only in case.
std::wstring without_case(std::string_view text);

/// Converts as much as it can, and moves `bytes` past that. Throws for a name that iconv does not know.
std::string convert_text(std::string_view& bytes, const std::string& from, const char* to = "UTF-8");

}  // namespace kindling::detail
