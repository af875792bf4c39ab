#include <kindling/engine/io/csv_text.hpp>

#include <array>
#include <charconv>
#include <cmath>

namespace kindling::detail {
namespace {

bool is_formula(std::string_view text) {
  if (text.empty() || std::string_view("=+-@\t\r").find(text.front()) == std::string_view::npos) return false;
  const bool is_signed = text.front() == '-' || text.front() == '+';
  double number = 0;
  const auto [end, error] = std::from_chars(text.data() + 1, text.data() + text.size(), number);
  return !is_signed || error != std::errc() || end != text.data() + text.size();
}

template <class Number>
std::string shortest_text(Number value) {
  if (std::isnan(value)) return "nan";
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

}  // namespace

std::string csv_cell(std::string_view text) {
  std::string cell = is_formula(text) ? "'" : "";
  // Some spreadsheets also split at semicolons and tabs.
  if (text.find_first_of(",;\t\"\r\n") == std::string_view::npos) return cell.append(text);
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return '"' + cell + '"';
}

std::string number_text(double value) { return shortest_text(value); }
std::string number_text(float value) { return shortest_text(value); }

}  // namespace kindling::detail
