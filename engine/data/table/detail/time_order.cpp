#include <kindling/engine/data/table/detail/time_order.hpp>

#include <algorithm>
#include <cmath>
#include <set>

#include <kindling/engine/data/table/detail/dates.hpp>
#include <kindling/engine/data/table/files/detail/scanning.hpp>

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

void TimeOrderWatcher::Reading::add(double time) {
  const double last = times.empty() ? std::nan("") : times.back();
  rises += time > last ? 1 : 0;
  falls += time < last ? 1 : 0;
  if (std::isnan(last) && !std::isnan(time)) std::ranges::fill(times, time);
  times.push_back(std::isnan(time) ? last : time);
}

bool TimeOrderWatcher::add(std::string_view cell) {
  const bool is_new = !cell.empty() && cell != last_cell_;
  const double plain = is_new ? date_in_any_order(cell) : std::nan("");
  bool is_any_date = !is_new;
  for (Reading& reading : readings_) {
    const double time = is_new && std::isnan(plain) ? parse_date(cell, reading.order) : plain;
    reading.words += is_new && std::isnan(time) ? 1 : 0;
    is_any_date = is_any_date || !std::isnan(time);
    reading.add(time);
  }
  if (is_new && is_any_date) last_cell_ = cell;
  filled_ += cell.empty() ? 0 : 1;
  // It is more lenient than the verdict, since the faults may come early.
  std::erase_if(readings_, [&](const Reading& reading) { return reading.faults() > 10 + filled_ / 20; });
  return !readings_.empty();
}

std::optional<TimeOrder> TimeOrderWatcher::result() const {
  constexpr size_t min_dates = 20;
  if (readings_.empty()) return std::nullopt;
  const Reading& best = *std::ranges::min_element(readings_, {}, &Reading::faults);
  // Among few dates that fill many rows, a fiftieth of the rows could be most of the steps.
  const size_t steps = best.rises + best.falls;
  if (2 * filled_ <= best.times.size() || 50 * best.faults() > filled_ || 10 * best.faults() > steps)
    return std::nullopt;
  std::set<double> dates;
  for (auto time = best.times.begin(); time != best.times.end() && dates.size() < min_dates && steps > 0; ++time)
    dates.insert(*time);
  return dates.size() < min_dates ? std::nullopt : std::optional(TimeOrder{column_, best.times});
}

}  // namespace kindling::detail
