#include <kindling/engine/data/table/detail/cells.hpp>

#include <algorithm>
#include <bit>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstring>
#include <limits>
#include <memory>

namespace kindling::detail {
namespace {

constexpr double no_number = std::numeric_limits<double>::quiet_NaN();
constexpr std::array<double, 16> tens{1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                      1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

bool is_decimal_digit(char letter) { return letter >= '0' && letter <= '9'; }

size_t leading_digits(std::string_view text) { return std::ranges::find_if_not(text, is_decimal_digit) - text.begin(); }

bool drop_prefix(std::string_view& text, std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find_if(choices, [&](std::string_view choice) { return text.starts_with(choice); });
  if (found != choices.end()) text.remove_prefix(found->size());
  return found != choices.end();
}

bool drop_suffix(std::string_view& text, std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find_if(choices, [&](std::string_view choice) { return text.ends_with(choice); });
  if (found != choices.end()) text.remove_suffix(found->size());
  return found != choices.end();
}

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

// -1 unless the text begins with exactly that many digits.
int take_digits(std::string_view& text, size_t count) {
  if (leading_digits(text) < count) return -1;
  int value = 0;
  const std::string_view digits = text.substr(0, count);
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  text.remove_prefix(count);
  return value;
}

double parse_clock(std::string_view text) {
  const int hour = take_digits(text, 2);
  const int minute = drop_prefix(text, {":"}) ? take_digits(text, 2) : -1;
  double second = 0;
  if (drop_prefix(text, {":"})) {
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
    second = whole_text_as_number(digits.data(), digits.data() + digits.size());
    text.remove_prefix(digits.size());
  }
  const int ahead = text.starts_with('-') ? -1 : 1;
  int zone_hour = 0;
  int zone_minute = 0;
  if (!drop_prefix(text, {"Z", " UTC"}) && drop_prefix(text, {"+", "-"})) {
    zone_hour = take_digits(text, 2);
    if (drop_prefix(text, {":"}) || !text.empty()) zone_minute = take_digits(text, 2);
  }
  if (!text.empty() || std::min({hour, minute, zone_hour, zone_minute}) < 0 || hour > 24 || minute > 59 || second >= 61)
    return no_number;
  return (hour - ahead * zone_hour) * 3600 + (minute - ahead * zone_minute) * 60 + second;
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

double parse_date(std::string_view cell) {
  const int year = take_digits(cell, 4);
  const int month = drop_prefix(cell, {"-", "/"}) ? take_digits(cell, 2) : -1;
  const bool has_day = drop_prefix(cell, {"-", "/"});
  const int day = has_day ? take_digits(cell, 2) : 1;
  if (std::min({year, month, day}) < 0) return no_number;
  const auto date = std::chrono::year(year) / month / day;
  if (!date.ok()) return no_number;
  const double midnight = static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count()) * 86'400;
  if (cell.empty()) return midnight;
  return has_day && drop_prefix(cell, {"T", " "}) ? midnight + parse_clock(cell) : no_number;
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

std::string in_quotes(std::string_view cell) {
  size_t length = std::min<size_t>(cell.size(), 60);
  while (length < cell.size() && (cell[length] & 0xc0) == 0x80) ++length;
  std::string text(cell.substr(0, length));
  std::ranges::replace_if(text, [](char letter) { return static_cast<uint8_t>(letter) < ' '; }, ' ');
  return '"' + text + (length < cell.size() ? "...\"" : "\"");
}

MissingWords::MissingWords(std::vector<std::string> words) : words_(std::move(words)) {
  for (std::string& word : words_) {
    word = std::string(as_label(trim_cell(word)));
    begins_one_[static_cast<uint8_t>(word[0])] = true;
  }
}

bool MissingWords::contains(std::string_view cell) const {
  const auto is_listed = [this](std::string_view word) { return std::ranges::find(words_, word) != words_.end(); };
  return is_listed(as_label(cell)) || (drop_suffix(cell, {".000"}) && is_listed(cell));
}

}  // namespace kindling::detail
