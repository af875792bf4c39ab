#include <kindling/engine/io/detail/csv_text.hpp>

#include <algorithm>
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

std::string quoted_cell(std::string cell, std::string_view text) {
  // Some spreadsheets also split at semicolons and tabs.
  if (text.find_first_of(",;\t\"\r\n") == std::string_view::npos) return cell.append(text);
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return '"' + cell + '"';
}

template <class Number>
std::string shortest_text(Number value) {
  if (std::isnan(value)) return "nan";
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

}  // namespace

std::string csv_cell(std::string_view text) { return quoted_cell(is_formula(text) ? "'" : "", text); }

std::string csv_id_cell(std::string_view text) {
  const auto is_plain = [](char letter) {
    return (letter >= '0' && letter <= '9') || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z') ||
           std::string_view(" -._").find(letter) != std::string_view::npos;
  };
  const bool is_name = text.find_first_of("+-@") == 0 && std::ranges::all_of(text.substr(1), is_plain);
  return is_name ? std::string(text) : csv_cell(text);
}

std::string number_text(double value) { return shortest_text(value); }
std::string number_text(float value) { return shortest_text(value); }

}  // namespace kindling::detail
