#pragma once

#include <kindling/engine/data/table/files/detail/table_reader.hpp>
#include <kindling/engine/data/table/table_encoding.hpp>

namespace kindling::detail {

/// Opens a file that should have the encoding's input columns.
std::unique_ptr<TableReader> open_like(const TableEncoding& encoding, const Shards& path,
                                       const TableReadOptions& options);

/// The order of the file's dates, of which `cell` is the first that needs one. It may read the file anew, unless that
/// is a pipe. If the dates do not tell, it is automatic.
DateOrder find_date_order(const TableEncoding& encoding, const Shards& path, const TableReadOptions& options,
                          std::string_view cell);

/// A row as the file has it.
struct WrittenRow {
  /// Such as "line 7".
  std::string place;
  std::vector<std::string> cells;
};

/// These columns of some rows, which count from 0 among those that have their targets. A row is empty if the file no
/// longer has it.
std::vector<WrittenRow> read_written_rows(const TableEncoding& encoding, TableReader& reader,
                                          const std::vector<std::string>& columns, const std::vector<int64_t>& rows);

}  // namespace kindling::detail
