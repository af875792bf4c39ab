#pragma once

#include <kindling/engine/data/table/files/detail/table_reader.hpp>

namespace kindling::detail {

/// Finds a spreadsheet's closing rows, with a target's total or average. They are no samples.
class Footer {
 public:
  /// Whether a row's first cell calls it that.
  [[nodiscard]] static bool is_named_by(std::string_view cell);
  /// The end of an error about a cell that is no number.
  [[nodiscard]] static const char* advice_for(std::string_view cell) {
    return is_named_by(cell) ? "; if this row sums up the others, delete it" : "";
  }

  /// Takes each row's target. `named_line` is its line if it has such a name, and otherwise 0.
  void add(double target, int64_t named_line);
  /// Throws if the rows end with named ones, and one of those has the sum or the mean of all above it.
  void refuse(const TableReader& reader, size_t column) const;

 private:
  double sum_ = 0;
  double rows_ = 0;
  /// Of the first such row.
  int64_t line_ = 0;
  const char* meaning_ = nullptr;
};

}  // namespace kindling::detail
