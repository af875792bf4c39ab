#include <kindling/engine/data/table/detail/cells.hpp>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <memory>

#include <kindling/engine/data/table/files/detail/scanning.hpp>
#include <kindling/engine/io/detail/csv_text.hpp>

namespace kindling::detail {
namespace {

constexpr double no_number = std::numeric_limits<double>::quiet_NaN();
constexpr std::array<double, 16> tens{1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                      1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

double whole_text_as_number(const char* begin, const char* end) {
  double value = 0;
  const auto [stop, error] = std::from_chars(begin, end, value);
  return error == std::errc() && stop == end && std::abs(value) <= std::numeric_limits<float>::max() ? value
                                                                                                     : no_number;
}

// Four to eight bytes of digits, with perhaps a mark among them, all at once.
double parse_short(const char* at, size_t length, char decimal) {
  constexpr uint64_t zeros = 0x3030303030303030;
  uint32_t head = 0;
  uint32_t tail = 0;
  std::memcpy(&head, at, 4);
  std::memcpy(&tail, at + length - 4, 4);
  // The text, with zeros before it to fill eight bytes.
  uint64_t word = uint64_t{tail} << 32 | uint64_t{head} << (64 - 8 * length) | (zeros >> 32) >> (8 * length - 32);
  size_t places = 0;
  if (const uint64_t mark = first_match(word, decimal); mark != 0) {
    const int bits = std::countr_zero(mark) - 7;
    const uint64_t before = (uint64_t{1} << bits) - 1;
    word = (word & ~(before << 8 | 0xff)) | (word & before) << 8 | '0';
    places = 7 - bits / 8;
  }
  word ^= zeros;
  if (((word | (word + 0x7676767676767676)) & 0x8080808080808080) != 0) return no_number;
  word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
  word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
  return static_cast<uint32_t>(word * 10'000 + (word >> 32)) / tens[places];
}

// Digits as a spreadsheet shows them, with no sign.
double parse_grouped(std::string_view text, char decimal) {
  std::array<char, 128> plain{};
  if (text.empty() || text.size() > plain.size() || !(is_decimal_digit(text[0]) || text[0] == decimal))
    return no_number;
  const bool may_group = text[0] != '0' && leading_digits(text) <= 3;
  char* end = plain.data();
  for (bool first = true;; first = false) {
    const size_t digits = leading_digits(text);
    end = std::copy_n(text.begin(), digits, end);
    text.remove_prefix(digits);
    const bool goes_on = drop_prefix(text, {decimal == '.' ? "," : ".", " ", "'", "\u2019", "\u00a0", "\u202f"});
    // India groups by two, but for the last three.
    if ((goes_on && !may_group) || !(first || digits == 3 || (digits == 2 && goes_on))) return no_number;
    if (!goes_on) break;
  }
  if (decimal != '.' && text.find('.') != std::string_view::npos) return no_number;
  end = std::ranges::replace_copy(text, end, decimal, '.').out;
  return whole_text_as_number(plain.data(), end);
}

double parse_decorated(std::string_view text, char decimal) {
  const std::initializer_list<std::string_view> currencies{"$", "€", "£", "¥", "₹"};
  const std::initializer_list<std::string_view> minuses{"-", "\u2212"};
  bool negative = text.starts_with('(') && text.ends_with(')');
  if (negative) text = text.substr(1, text.size() - 2);
  negative = negative || drop_prefix(text, minuses);
  if (!negative) drop_prefix(text, {"+"});
  const bool percent = drop_suffix(text, {"%"});
  if (!percent && (drop_prefix(text, currencies) || drop_suffix(text, currencies))) {
    text = trim_cell(text);
    negative = negative || drop_prefix(text, minuses);
  }
  drop_suffix(text, {" ", "\u00a0", "\u202f"});
  return parse_grouped(text, decimal) / (percent ? 100 : 1) * (negative ? -1 : 1);
}

// Inlined, its set-up would slow the short numbers too.
[[gnu::noinline]] double parse_any_length(std::string_view cell, char decimal) {
  const int minus = static_cast<int>(cell.starts_with('-'));
  const double sign = 1 - 2 * minus;
  const char* at = cell.data() + minus;
  const char* const end = cell.data() + cell.size();
  uint64_t digits = 0;
  const auto take = [&] {
    const char* const first = at;
    for (; at != end && is_decimal_digit(*at); ++at) digits = digits * 10 + static_cast<uint64_t>(*at - '0');
    return static_cast<size_t>(at - first);
  };
  const size_t whole = take();
  size_t places = 0;
  if (at != end && *at == decimal) {
    ++at;
    places = take();
  }
  // Up to 15 digits and their power of ten are exact, so the quotient is correctly rounded.
  if (at == end && whole + places > 0 && whole + places < tens.size())
    return static_cast<double>(static_cast<int64_t>(digits)) / tens[places] * sign;
  const double value = decimal == '.' ? whole_text_as_number(std::to_address(cell.begin()), end) : no_number;
  return std::isnan(value) ? parse_decorated(cell, decimal) : value;
}

}  // namespace

std::string_view trim_spaces(std::string_view cell) {
  constexpr std::string_view no_break = "\u00a0";
  for (size_t before = 0; before != cell.size();) {
    before = cell.size();
    if (cell.starts_with(' ') || cell.starts_with('\t')) cell.remove_prefix(1);
    if (cell.ends_with(' ') || cell.ends_with('\t')) cell.remove_suffix(1);
    if (cell.starts_with(no_break)) cell.remove_prefix(no_break.size());
    if (cell.ends_with(no_break)) cell.remove_suffix(no_break.size());
  }
  return cell;
}

double parse_number(std::string_view cell, char decimal) {
  const int minus = static_cast<int>(cell.starts_with('-'));
  const size_t length = cell.size() - minus;
  const double value = length >= 4 && length <= 8 ? parse_short(cell.data() + minus, length, decimal) : no_number;
  return std::isnan(value) ? parse_any_length(cell, decimal) : value * (1 - 2 * minus);
}

bool is_number(std::string_view cell) {
  return !std::isnan(parse_number(cell, '.')) || !std::isnan(parse_number(cell, ','));
}

char mark_shown_by(std::string_view text) {
  const bool with_point = !std::isnan(parse_number(text, '.'));
  if (with_point == !std::isnan(parse_number(text, ','))) return 0;
  return with_point ? '.' : ',';
}

std::string cell_text(double number) {
  if (std::isnan(number)) return {};
  const bool whole = number == std::floor(number) && std::abs(number) < 0x1p63;
  return whole ? std::to_string(static_cast<int64_t>(number)) : number_text(number);
}

// With so few places that they step further than floats do, at most one decimal gives the number. With one more place,
// the nearest does. The products are exact up to 12 places.
double as_written(float number) {
  constexpr int whole_exponent = 150;
  const int fraction_bits = whole_exponent - static_cast<int>(std::bit_cast<uint32_t>(number) >> 23 & 0xff);
  if (fraction_bits <= 0 || number == 0) return number;
  if (const size_t places = fraction_bits * 1233 >> 12; places < 12) {  // That factor is log10(2).
    const std::array decimals{std::rint(number * tens[places]) / tens[places],
                              std::rint(number * tens[places + 1]) / tens[places + 1]};
    const double decimal = decimals[static_cast<size_t>(static_cast<float>(decimals[0]) != number)];
    if (static_cast<float>(decimal) == number) return decimal;
  }
  return parse_number(number_text(number), '.');
}

std::string_view as_label(std::string_view cell) {
  if (!cell.ends_with('0')) return cell;
  const size_t mark = cell.find_last_not_of('0');
  if (mark == std::string_view::npos || (cell[mark] != '.' && cell[mark] != ',')) return cell;
  const std::string_view whole = cell.substr(0, mark);
  const std::string_view digits = whole.substr(whole.starts_with('-') ? 1 : 0);
  const bool may_be_thousands = cell.size() - mark == 4 && digits.size() <= 3 && digits != "0";
  return !may_be_thousands && !digits.empty() && leading_digits(digits) == digits.size() ? whole : cell;
}

MissingWords::MissingWords(std::vector<std::string> words) : words_(std::move(words)) {
  for (std::string& word : words_) {
    word = std::string(as_label(trim_cell(word)));
    begins_one_[static_cast<uint8_t>(word[0])] = true;
    if (const double number = parse_number(word, '.'); !std::isnan(number)) numbers_.push_back(number);
  }
}

bool MissingWords::contains(std::string_view cell) const {
  const auto is_listed = [this](std::string_view word) { return std::ranges::find(words_, word) != words_.end(); };
  return is_listed(as_label(cell)) || (drop_suffix(cell, {".000"}) && is_listed(cell));
}

}  // namespace kindling::detail
