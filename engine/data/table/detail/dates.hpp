#pragma once

#include <array>
#include <cmath>
#include <string_view>

#include <kindling/engine/data/table/table_encoding.hpp>

namespace kindling::detail {

/// The seconds since 1970 of a month, a date or a time of day, or else NaN. A time with a zone is taken in UTC. While
/// the order is automatic, it is NaN for every date that does not name its month or begin with a four-digit year.
double parse_date(std::string_view cell, DateOrder order = DateOrder::automatic);

/// Whether it is a date with the day or the month first, or else in this order.
bool is_date(std::string_view cell, DateOrder order);
/// The order of a date such as 31/01/2024, which has only one reading. It is automatic for any other cell.
DateOrder order_shown_by(std::string_view cell);
/// Whether it is a date such as 24/03/31, which may also be read with the year first.
bool may_have_year_first(std::string_view cell);

/// Whether it is a date such as 03.04.2024. Those who write points put the day first.
bool suggests_day_first(std::string_view cell);
/// The end of a message about a cell that is no date in this order.
std::string date_fault(std::string_view cell, DateOrder order);

/// As the config and a saved encoding spell them.
inline constexpr std::array<std::string_view, 4> date_order_names{"auto", "dmy", "mdy", "ymd"};

/// How far a moment is through its day, week, month or year, from 0 up to 1.
double phase_of(double seconds, Cycle cycle);

}  // namespace kindling::detail
