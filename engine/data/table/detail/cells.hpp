#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// What the text of one cell means.
namespace kindling::detail {

/// For eight bytes of text, read as one little-endian number: the top bit of the first that is `letter`, and perhaps of
/// later ones.
constexpr uint64_t first_match(uint64_t word, char letter) noexcept {
  const uint64_t differences = word ^ (0x0101010101010101U * static_cast<uint8_t>(letter));
  return (differences - 0x0101010101010101U) & ~differences & 0x8080808080808080U;
}

/// Without the spaces, tabs and no-break spaces around it.
std::string_view trim_spaces(std::string_view cell);
/// The same, with no call for the usual cell.
inline std::string_view trim_cell(std::string_view cell) {
  const auto is_plain = [](char letter) { return static_cast<signed char>(letter) > ' '; };
  return !cell.empty() && is_plain(cell.front()) && is_plain(cell.back()) ? cell : trim_spaces(cell);
}

/// A number within float32's range, with this decimal mark, or else NaN. It may have grouped thousands, a currency
/// sign, a percent sign, which divides it by 100, or brackets for a minus.
double parse_number(std::string_view cell, char decimal);
/// Whether it is a number with either decimal mark.
bool is_number(std::string_view cell);
/// The only decimal mark with which the text is a number, or 0.
char mark_shown_by(std::string_view text);

/// A number as the text that a file would have for it. That of NaN is empty.
std::string cell_text(double number);

/// The number that a file's shortest text for this one would give: 0.1 for 0.1F, which is a little more.
double as_written(float number);

/// A cell as a label. "3.0" is "3", since programs write a column of whole numbers both ways. "3.000" stays, as it
/// may be three thousand.
std::string_view as_label(std::string_view cell);

/// Tells the cells that stand for no value. An empty one always does. Words are compared as labels are.
class MissingWords {
 public:
  explicit MissingWords(std::vector<std::string> words);

  [[nodiscard]] bool operator()(std::string_view cell) const {
    return cell.empty() || (begins_one_[static_cast<uint8_t>(cell[0])] && contains(cell));
  }
  /// The values of those words that are numbers.
  [[nodiscard]] const std::vector<double>& numbers() const noexcept { return numbers_; }

 private:
  [[nodiscard]] bool contains(std::string_view cell) const;

  std::vector<std::string> words_;
  std::vector<double> numbers_;
  std::array<bool, 256> begins_one_{};
};

}  // namespace kindling::detail
