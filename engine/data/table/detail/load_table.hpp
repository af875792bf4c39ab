#pragma once

#include <kindling/engine/data/detail/folds.hpp>
#include <kindling/engine/data/table/detail/parsed_table.hpp>

namespace kindling::detail {

/// What `read_table` returns, and what else the trainer wants to know.
struct LoadedTable {
  TableData data;
  /// For each of the file's rows that has its targets: the part that it went to.
  RowParts parts;
  /// A sentence for each column that gives a target away.
  std::vector<std::string> giveaways;
  bool holds_out_latest = false;
};

/// What `load_table` opens the file with.
CsvHints hints_for(const TableOptions& options);

/// If the file has the columns and labels of `stored`, that encoding is applied instead of a new one. It may be null.
[[nodiscard]] LoadedTable load_table(const Shards& path, const TableOptions& options, const TableEncoding* stored,
                                     const TableProgress& progress = {});

/// A file that is read, and is yet to be split.
struct ParsedFile {
  std::unique_ptr<TableReader> reader;
  ParsedTable table;
  /// It has no rows, and its encoding has no columns.
  TableData unfitted;
};

/// A file that is parsed once, and is encoded anew for each fold of a cross-validation.
class TableFolds {
 public:
  TableFolds(const Shards& path, const TableOptions& options, int64_t count);

  /// With the parts that `Folds::parts` gives. Only the first fold looks for giveaways.
  [[nodiscard]] LoadedTable load(int64_t fold, double validation) const;
  /// For each of the file's rows, even one with no target: as `Folds::fold_of`.
  [[nodiscard]] std::vector<int32_t> folds_of_rows() const;

 private:
  TableOptions options_;
  ParsedFile file_;
  Folds folds_;
};

}  // namespace kindling::detail
