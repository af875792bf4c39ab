#pragma once

#include <cmath>

#include <kindling/engine/data/splits.hpp>
#include <kindling/engine/data/table/detail/parsed_table.hpp>

namespace kindling::detail {

/// Where an encoded column's values are in a parsed row.
struct ColumnSource {
  size_t slot;
  /// For labels: each code's place among the encoding's labels, or NaN, and last that of a missing cell.
  std::vector<double> places{};

  /// What a `RowWriter` takes for this column.
  [[nodiscard]] double value_in(const double* row) const {
    const double value = row[slot];
    if (places.empty()) return value;
    return std::isnan(value) ? places.back() : places[static_cast<size_t>(value)];
  }
};

/// Fits `data.encoding`'s inputs and targets, and adds to `data.notes`. Returns a source for each, in that order.
std::vector<ColumnSource> fit_table(const TableReader& reader, const ParsedTable& table, const RowParts& parts,
                                    const TableOptions& options, TableData& data);

}  // namespace kindling::detail
