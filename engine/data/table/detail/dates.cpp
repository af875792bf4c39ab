#include <kindling/engine/data/table/detail/dates.hpp>

#include <charconv>
#include <chrono>
#include <limits>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/data/table/detail/cells.hpp>
#include <kindling/engine/data/table/files/detail/scanning.hpp>

namespace kindling::detail {
namespace {

constexpr double no_date = std::numeric_limits<double>::quiet_NaN();
constexpr double seconds_per_day = 86'400;

// -1 unless the text begins with at least `least` digits. It takes no more than `most`.
int take_digits(std::string_view& text, size_t least, size_t most) {
  const std::string_view digits = text.substr(0, std::min(leading_digits(text), most));
  if (digits.size() < least) return -1;
  int value = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  text.remove_prefix(digits.size());
  return value;
}

// As in POSIX, two digits stand for 1969 to 2068.
int take_year(std::string_view& text) {
  if (leading_digits(text) != 2) return take_digits(text, 4, 4);
  const int year = take_digits(text, 2, 2);
  return year + (year < 69 ? 2000 : 1900);
}

// The place, counting from 1, of the name that the text begins with, whole or cut to three letters or more. Else -1.
int take_name(std::string_view& text, std::initializer_list<std::string_view> names) {
  const auto lower = [](char letter) { return static_cast<char>(letter | 0x20); };
  const auto is_letter = [&](char letter) { return lower(letter) >= 'a' && lower(letter) <= 'z'; };
  const std::string_view word(text.begin(), std::ranges::find_if_not(text, is_letter));
  const auto* found = std::ranges::find_if(names, [&](std::string_view name) {
    return word.size() >= 3 && std::ranges::equal(word, name.substr(0, word.size()), {}, lower);
  });
  if (found == names.end()) return -1;
  text.remove_prefix(word.size());
  drop_prefix(text, {"."});
  return static_cast<int>(found - names.begin()) + 1;
}

int take_month_name(std::string_view& text) {
  return take_name(text, {"january", "february", "march", "april", "may", "june", "july", "august", "september",
                          "october", "november", "december"});
}

double parse_clock(std::string_view text) {
  int hour = take_digits(text, 1, 2);
  const int minute = drop_prefix(text, {":"}) ? take_digits(text, 2, 2) : -1;
  double second = 0;
  if (drop_prefix(text, {":"})) {
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
    second = parse_number(digits, '.');
    text.remove_prefix(digits.size());
  }
  drop_prefix(text, {" ", "\u202f"});
  const bool is_afternoon = drop_prefix(text, {"PM", "pm", "p.m."});
  if (is_afternoon || drop_prefix(text, {"AM", "am", "a.m."})) {
    hour = hour < 1 || hour > 12 ? -1 : hour % 12 + (is_afternoon ? 12 : 0);
    drop_prefix(text, {" "});
  }
  drop_prefix(text, {"Z", "UTC", "GMT"});
  const int ahead = text.starts_with('-') ? -1 : 1;
  int zone_hour = 0;
  int zone_minute = 0;
  if (drop_prefix(text, {"+", "-"})) {
    zone_hour = take_digits(text, 2, 2);
    if (drop_prefix(text, {":"}) || !text.empty()) zone_minute = take_digits(text, 2, 2);
  }
  if (!text.empty() || std::min({hour, minute, zone_hour, zone_minute}) < 0 || hour > 24 || minute > 59 || second >= 61)
    return no_date;
  return (hour - ahead * zone_hour) * 3600 + (minute - ahead * zone_minute) * 60 + second;
}

// A part that could not be read is -1.
struct CivilDate {
  int year = -1;
  int month = -1;
  int day = -1;
};

// 2024-03-31, 2024/3/31, 2024-03 or 2024年3月31日.
CivilDate take_year_first(std::string_view& text) {
  CivilDate date{take_year(text)};
  const bool needs_day = text.starts_with('.');  // 2024.03 is a number.
  if (drop_prefix(text, {"-", "/", ". ", ".", "年"}))
    date.month = leading_digits(text) > 0 ? take_digits(text, 1, 2) : take_month_name(text);
  if (!needs_day && (text.empty() || text == "月")) date.day = 1;
  if (drop_prefix(text, {"-", "/", ". ", ".", "月"}) && !text.empty()) date.day = take_digits(text, 1, 2);
  drop_prefix(text, {"日", "."});
  return date;
}

// March 31, 2024, Mar 2024 or a spreadsheet's Mar-24, once the month is taken.
CivilDate take_after_month_name(int month, std::string_view& text) {
  const bool ends_in_year = text.starts_with('-') && text.size() == 3;
  if (!drop_prefix(text, {" ", "-", "/"})) return {};
  if (leading_digits(text) == 4 || ends_in_year) return {take_year(text), month, 1};
  const int day = take_digits(text, 1, 2);
  drop_prefix(text, {"st", "nd", "rd", "th"});
  return {drop_prefix(text, {", ", " ", "-", "/"}) ? take_year(text) : -1, month, day};
}

// 31/03/2024, 3/31/24, 31 March 2024, 31-Mar-24 or 31MAR2024.
CivilDate take_year_last(std::string_view& text, DateOrder order) {
  const size_t length = text.size();
  const int first = take_digits(text, 1, 2);
  drop_prefix(text, {"st", "nd", "rd", "th"});
  const std::string_view marked = text;
  drop_prefix(text, {"/", "-", ". ", ".", " "});
  const std::string_view mark = marked.substr(0, marked.size() - text.size());
  if (const int month = take_month_name(text); month > 0) {
    drop_prefix(text, {", ", mark});
    return {take_year(text), month, first};
  }
  if (mark == "/" && leading_digits(text) == 4 && text.size() == 4) return {take_year(text), first, 1};
  const int second = take_digits(text, 1, 2);
  if (mark.empty() || mark == " " || !drop_prefix(text, {mark}) || order == DateOrder::automatic) return {};
  // 1.2.10 is more likely the version of a program.
  if (mark == "." && leading_digits(text) == 2 && length - text.size() < 6) return {};
  const int year = take_year(text);
  if (order == DateOrder::day_first) return {year, second, first};
  return order == DateOrder::month_first ? CivilDate{year, first, second} : CivilDate();
}

CivilDate take_date(std::string_view& text, DateOrder order) {
  if (take_name(text, {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"}) > 0)
    drop_prefix(text, {", ", " "});
  if (const int month = take_month_name(text); month > 0) return take_after_month_name(month, text);
  const bool is_year_first = leading_digits(text) == 4 || (order == DateOrder::year_first && leading_digits(text) == 2);
  return is_year_first ? take_year_first(text) : take_year_last(text, order);
}

}  // namespace

double parse_date(std::string_view cell, DateOrder order) {
  if (cell.substr(leading_digits(cell)).starts_with(':')) return parse_clock(cell);
  const auto [year, month, day] = take_date(cell, order);
  if (std::min({year, month, day}) < 0) return no_date;
  const auto date = std::chrono::year(year) / month / day;
  if (!date.ok()) return no_date;
  const double midnight = static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count()) * seconds_per_day;
  if (cell.empty()) return midnight;
  return drop_prefix(cell, {"T", ", ", "  ", " "}) ? midnight + parse_clock(cell) : no_date;
}

bool is_date(std::string_view cell, DateOrder order) {
  const auto fits = [&](DateOrder one) { return !std::isnan(parse_date(cell, one)); };
  return fits(DateOrder::day_first) || fits(DateOrder::month_first) || fits(order);
}

bool may_have_year_first(std::string_view cell) { return !std::isnan(parse_date(cell, DateOrder::year_first)); }

bool DateOrderFinder::add(std::string_view cell) {
  if (is_settled() || !std::isnan(parse_date(cell))) return false;
  const bool fits_day_first = !std::isnan(parse_date(cell, DateOrder::day_first));
  const bool fits_month_first = !std::isnan(parse_date(cell, DateOrder::month_first));
  if (!fits_day_first && !fits_month_first) return false;
  if (shown_ == DateOrder::automatic && fits_day_first != fits_month_first)
    shown_ = fits_day_first ? DateOrder::day_first : DateOrder::month_first;
  year_may_be_first_ = year_may_be_first_ && may_have_year_first(cell);
  if (!has_points_) has_points_ = cell.substr(leading_digits(cell)).starts_with('.');
  return true;
}

DateOrder DateOrderFinder::verdict() const {
  if (year_may_be_first_) return DateOrder::automatic;
  return shown_ == DateOrder::automatic && has_points_ == true ? DateOrder::day_first : shown_;
}

std::string date_fault(std::string_view cell, DateOrder order) {
  if (!is_date(cell, order)) return in_quotes(cell) + " is not a date";
  if (order == DateOrder::automatic && may_have_year_first(cell))
    return in_quotes(cell) + " may have the year first or last, and no other date tells its \"date_order\"";
  if (order == DateOrder::automatic)
    return in_quotes(cell) + " may have the day or the month first, and no other date tells which";
  return in_quotes(cell) + " is not a date in the \"date_order\" " +
         std::string(date_order_names.at(static_cast<size_t>(order))) + ", unlike the other dates";
}

double phase_of(double seconds, Cycle cycle) {
  namespace chrono = std::chrono;
  const double days = std::floor(seconds / seconds_per_day);
  if (cycle == Cycle::day) return (seconds - days * seconds_per_day) / seconds_per_day;
  const chrono::sys_days today{chrono::days(static_cast<int64_t>(days))};
  if (cycle == Cycle::week) return (chrono::weekday(today).iso_encoding() - 1) / 7.0;
  const chrono::year_month_day date(today);
  if (cycle == Cycle::month) {
    const chrono::day last = (date.year() / date.month() / chrono::last).day();
    return (static_cast<unsigned>(date.day()) - 1.0) / static_cast<unsigned>(last);
  }
  const chrono::days done = today - chrono::sys_days(date.year() / 1 / 1);
  return static_cast<double>(done.count()) / (date.year().is_leap() ? 366 : 365);
}

}  // namespace kindling::detail
