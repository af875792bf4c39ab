#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <kindling/engine/data/table/table_encoding.hpp>

namespace kindling::detail {

/// A column of dates in whose order the rows are.
struct TimeOrder {
  std::string column;
  /// For each row: a number that is higher for a later date, and equal for the same one.
  std::vector<double> times;
};

/// Watches a column's cells, to learn whether the rows are in the order of its dates, either way round.
class TimeOrderWatcher {
 public:
  /// With an automatic `order`, any one of the orders of day, month and year will do.
  TimeOrderWatcher(std::string column, DateOrder order);

  /// Takes the next row's cell, which is empty if it is missing. False once the rows cannot be in that order.
  bool add(std::string_view cell);
  /// Nothing unless they are, most rows have a date, and there are at least 20 different ones.
  [[nodiscard]] std::optional<TimeOrder> result() const;

 private:
  struct Reading {
    DateOrder order;
    double last = 0;
    /// 1 if the dates rise, -1 if they fall, and 0 until two have differed.
    int direction = 0;
  };

  std::string column_;
  /// Those under which the dates are in order so far.
  std::vector<Reading> readings_;
  std::string last_cell_;
  size_t filled_ = 0;
  /// For each row: whether its date is another than the one before.
  std::vector<bool> changes_;
};

}  // namespace kindling::detail
