#include <kindling/engine/data/table/detail/time_order.hpp>

#include <algorithm>
#include <cmath>

#include <kindling/engine/data/table/detail/dates.hpp>
#include <kindling/engine/data/table/detail/scanning.hpp>

namespace kindling::detail {
namespace {

// 20240331 is a number as an input, but it orders a series all the same.
double date_in_any_order(std::string_view cell) {
  if (cell.size() != 8 || leading_digits(cell) != 8 || cell < "19" || cell > "21") return parse_date(cell);
  return parse_date(std::string(cell).insert(6, "-").insert(4, "-"));
}

}  // namespace

TimeOrderWatcher::TimeOrderWatcher(std::string column, DateOrder order) : column_(std::move(column)) {
  for (const DateOrder each : {DateOrder::day_first, DateOrder::month_first, DateOrder::year_first}) {
    if (order == each || order == DateOrder::automatic) readings_.push_back({each});
  }
}

bool TimeOrderWatcher::add(std::string_view cell) {
  bool changes = false;
  if (!cell.empty() && cell != last_cell_) {
    const double plain = date_in_any_order(cell);
    for (Reading& reading : readings_) {
      const double time = std::isnan(plain) ? parse_date(cell, reading.order) : plain;
      const int step = filled_ == 0 || time == reading.last ? 0 : (time > reading.last ? 1 : -1);
      changes = changes || step != 0;
      reading.last = step * reading.direction < 0 ? std::nan("") : time;
      if (step != 0) reading.direction = step;
    }
    std::erase_if(readings_, [](const Reading& reading) { return std::isnan(reading.last); });
    last_cell_ = cell;
  }
  filled_ += cell.empty() ? 0 : 1;
  changes_.push_back(changes);
  return !readings_.empty();
}

std::optional<TimeOrder> TimeOrderWatcher::result() const {
  constexpr int64_t min_dates = 20;
  if (readings_.empty() || 2 * filled_ <= changes_.size() || std::ranges::count(changes_, true) + 1 < min_dates)
    return std::nullopt;
  TimeOrder order{column_, {}};
  order.times.reserve(changes_.size());
  for (double time = 0; const bool changes : changes_)
    order.times.push_back(time += changes ? readings_.front().direction : 0);
  return order;
}

}  // namespace kindling::detail
