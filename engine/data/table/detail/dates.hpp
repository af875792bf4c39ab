#pragma once

#include <array>
#include <cmath>
#include <optional>
#include <string_view>

#include <kindling/engine/data/table/table_encoding.hpp>

namespace kindling::detail {

/// The seconds since 1970 of a month, a date or a time of day, or else NaN. A time with a zone is taken in UTC. While
/// the order is automatic, it is NaN for every date that does not name its month or begin with a four-digit year.
double parse_date(std::string_view cell, DateOrder order = DateOrder::automatic);

/// Whether it is a date with the day or the month first, or else in this order.
bool is_date(std::string_view cell, DateOrder order);
/// Whether it is a date such as 24/03/31, which may also be read with the year first.
bool may_have_year_first(std::string_view cell);

/// Settles the order of day, month and year from the dates of one file.
class DateOrderFinder {
 public:
  /// Takes note of any cell, and returns whether it is a date that needs an order which was still in doubt.
  bool add(std::string_view cell);
  /// Whether no further cell can change the verdict.
  [[nodiscard]] bool is_settled() const { return shown_ != DateOrder::automatic && !year_may_be_first_; }
  /// The order of the first date that has only one reading with the year last, such as 31/01/24, or else automatic.
  [[nodiscard]] DateOrder shown() const { return shown_; }
  [[nodiscard]] bool year_may_be_first() const { return year_may_be_first_; }
  /// The order if no more dates come, or automatic if that is in doubt. Those who write 03.04.2024 put the day first.
  [[nodiscard]] DateOrder verdict() const;

 private:
  DateOrder shown_ = DateOrder::automatic;
  bool year_may_be_first_ = true;
  /// Whether the first date that needs an order has points.
  std::optional<bool> has_points_;
};

/// The end of a message about a cell that is no date in this order.
std::string date_fault(std::string_view cell, DateOrder order);

/// As the config and a saved encoding spell them.
inline constexpr std::array<std::string_view, 4> date_order_names{"auto", "dmy", "mdy", "ymd"};

/// How far a moment is through its day, week, month or year, from 0 up to 1.
double phase_of(double seconds, Cycle cycle);

}  // namespace kindling::detail
