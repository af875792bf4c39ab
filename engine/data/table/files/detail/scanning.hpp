#pragma once

#include <algorithm>
#include <string_view>

// What the parsers of numbers and of dates share.
namespace kindling::detail {

inline bool is_decimal_digit(char letter) { return letter >= '0' && letter <= '9'; }

inline size_t leading_digits(std::string_view text) {
  return std::ranges::find_if_not(text, is_decimal_digit) - text.begin();
}

inline bool drop_prefix(std::string_view& text, std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find_if(choices, [&](std::string_view choice) { return text.starts_with(choice); });
  if (found != choices.end()) text.remove_prefix(found->size());
  return found != choices.end();
}

inline bool drop_suffix(std::string_view& text, std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find_if(choices, [&](std::string_view choice) { return text.ends_with(choice); });
  if (found != choices.end()) text.remove_suffix(found->size());
  return found != choices.end();
}

}  // namespace kindling::detail
