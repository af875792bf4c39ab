// A user's text as a message shows it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

namespace kindling::detail {

/// On one line, and cut after 60 bytes.
inline std::string shortened(std::string_view text) {
  size_t length = std::min<size_t>(text.size(), 60);
  while (length < text.size() && (text[length] & 0xc0) == 0x80) ++length;
  std::string start(text.substr(0, length));
  std::ranges::replace_if(start, [](char letter) { return static_cast<uint8_t>(letter) < ' '; }, ' ');
  return length < text.size() ? start + "..." : start;
}

/// The same in double quotes.
inline std::string in_quotes(std::string_view text) { return '"' + shortened(text) + '"'; }

}  // namespace kindling::detail
