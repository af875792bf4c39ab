#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kindling::detail {

/// `a, b, c`.
std::string join(const std::vector<std::string>& names, std::string_view separator = ", ");

/// The end of a message about an unknown name: the nearest known one if any is near, else all of them.
std::string suggest(std::string_view name, const std::vector<std::string>& known);

/// Whether `name` fits `pattern`, in which `*` stands for any text.
bool matches(std::string_view pattern, std::string_view name);

/// Text for a terminal. Line breaks and tabs become spaces, and other control characters escapes such as `\u001b`.
std::string printable(std::string_view text);

/// `12,345`.
std::string with_commas(int64_t number);

/// `1 row`, `2 rows`.
std::string counted(int64_t count, const std::string& noun);
/// The first few, and how many more there are.
std::string short_list(std::vector<std::string> items);
/// `0.4s`, `42s`, `3m07s`, `2h05m`.
std::string format_duration(double seconds);

/// The `name` of each element.
template <class Range>
std::vector<std::string> names_of(const Range& range) {
  std::vector<std::string> names;
  names.reserve(std::size(range));
  for (const auto& element : range) names.emplace_back(element.name);
  return names;
}

/// A pointer to the element with this `name`, or null.
template <class Range>
auto* find_named(Range& range, std::string_view name) {
  for (auto& element : range) {
    if (element.name == name) return &element;
  }
  return static_cast<decltype(&*std::begin(range))>(nullptr);
}

}  // namespace kindling::detail
