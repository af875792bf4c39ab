#pragma once

#include <algorithm>
#include <cctype>
#include <string>

namespace kindling::trainer::detail {

/// Quotes the text where it must be, so that a command can be pasted into a shell.
inline std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("/._-").find(static_cast<char>(letter)) != std::string::npos;
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string quoted = "'";
  for (const char letter : text) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + '\'';
}

}  // namespace kindling::trainer::detail
