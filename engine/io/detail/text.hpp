#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace kindling::detail {

/// Text as UTF-8 with no byte-order mark. It takes UTF-16 of either byte order, and UTF-8, in which any byte that is
/// not valid is taken as Windows-1252.
std::string to_utf8(std::string_view bytes);

/// The same for a file that comes in pieces. The result does not depend on where the pieces end.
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
