#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace kindling::detail {

/// Text as UTF-8 with no byte-order mark. It takes UTF-8, UTF-16 of either byte order, and otherwise Windows-1252.
std::string to_utf8(std::string_view bytes);

/// The same for a file that comes in pieces. What is valid UTF-8 stays, and any other byte is taken as Windows-1252, so
/// the result does not depend on where the pieces end.
class TextDecoder {
 public:
  /// Appends what is complete so far to `text`. The first piece must have three bytes, unless it is the last.
  void decode(std::string_view bytes, bool last, std::string& text);

 private:
  enum class Form { bytes, little_endian, big_endian };

  std::optional<Form> form_;
  std::string unfinished_;
};

}  // namespace kindling::detail
