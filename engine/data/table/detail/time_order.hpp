#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <kindling/engine/data/detail/large_vector.hpp>
#include <kindling/engine/data/table/table_encoding.hpp>

namespace kindling::detail {

/// A column of dates in whose order the rows are.
struct TimeOrder {
  std::string column;
  /// For each row: its seconds since 1970. A row with no date has those of a neighbour.
  LargeVector<double> times;
};

/// Watches a column's cells, to learn whether the rows are in the order of its dates, either way round. One row in
/// fifty may step back or have a stray word, as when the clocks change, or when a table of several shops begins again.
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
    void add(double time);
    [[nodiscard]] size_t faults() const { return words + std::min(rises, falls); }

    DateOrder order;
    LargeVector<double> times{};
    size_t rises = 0;
    size_t falls = 0;
    size_t words = 0;
  };

  std::string column_;
  /// Those under which the dates may still be in order.
  std::vector<Reading> readings_;
  std::string last_cell_;
  size_t filled_ = 0;
};

}  // namespace kindling::detail
