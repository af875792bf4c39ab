#pragma once

#include <kindling/engine/data/splits.hpp>
#include <kindling/engine/data/table/detail/table_reader.hpp>
#include <kindling/engine/data/table/table.hpp>

namespace kindling::detail {

/// What `read_table` returns, and what else the trainer wants to know.
struct LoadedTable {
  TableData data;
  /// For each of the file's rows that has its targets: the part that it went to.
  RowParts parts;
  /// A sentence for each column that gives a target away.
  std::vector<std::string> giveaways;
};

/// What `load_table` opens the file with.
CsvHints hints_for(const TableOptions& options);

/// If the file has the columns and labels of `stored`, that encoding is applied instead of a new one. It may be null.
[[nodiscard]] LoadedTable load_table(const std::filesystem::path& path, const TableOptions& options,
                                     const TableEncoding* stored);

}  // namespace kindling::detail
