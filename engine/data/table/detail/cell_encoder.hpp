#pragma once

#include <map>
#include <memory>

#include <kindling/engine/data/table/detail/cells.hpp>
#include <kindling/engine/data/table/detail/dictionary.hpp>
#include <kindling/engine/data/table/table_encoding.hpp>

namespace kindling::detail {

inline constexpr const char* iso_advice = "; a date such as 2024-03-31 is always understood";

/// Looks one column's cells up in its encoding, and counts those that training has not prepared it for.
struct CellEncoder {
  explicit CellEncoder(const ColumnEncoding& encoding);

  [[nodiscard]] bool takes_dates() const { return column->type == ColumnEncoding::Type::date; }
  [[nodiscard]] bool takes_numbers() const {
    return column->type == ColumnEncoding::Type::number || column->type == ColumnEncoding::Type::robust_number;
  }
  /// The label's place, or NaN if it is unseen.
  double place_of(std::string_view cell, const MissingWords& is_missing);
  /// In a column of numbers that had only ticks and blanks: the value of a word such as FALSE. Otherwise NaN.
  [[nodiscard]] double tick_of(std::string_view cell) const;
  /// Counts a number or a date that is further from the training range than that is wide.
  void check_range(double value, std::string_view cell);

  const ColumnEncoding* column;
  /// Copies share it.
  std::shared_ptr<const Dictionary> labels;
  /// The column's place in the file.
  size_t index = 0;
  /// Labels that training has not seen, or numbers far outside its range.
  int64_t unseen = 0;
  std::string first_unseen;
  /// Whether a cell matches a label in any case.
  bool folds_case = false;

 private:
  int32_t place_of_other_spelling(std::string_view cell);

  /// The places by `label_key`, once a cell has needed them.
  std::map<std::wstring, int32_t> by_key_;
};

void warn_of_unseen(const std::string& origin, const std::vector<CellEncoder>& encoders, bool ids);

}  // namespace kindling::detail
