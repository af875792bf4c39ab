#pragma once

#include <optional>

#include <kindling/engine/data/table/detail/row_store.hpp>
#include <kindling/engine/data/table/detail/time_order.hpp>
#include <kindling/engine/data/table/files/detail/table_reader.hpp>
#include <kindling/engine/data/table/table.hpp>

namespace kindling::detail {

/// The most classes, and the most categories of a column that is declared categorical.
inline constexpr size_t most_categories = 10'000;
inline constexpr size_t most_embedded_categories = 100'000;
inline constexpr size_t most_table_ids = 100'000'000;

/// One use of a column of the file.
struct ParsedColumn {
  enum class Role { feature, id, target, split };
  /// An undecided column is kept as labels until enough of it has been seen. One with too many labels is dropped.
  /// The `times` of a split are numbers or dates, and are never missing.
  enum class Type { undecided, numbers, labels, dates, times, dropped };

  std::string name;
  size_t index;
  Role role;
  Type type;
  /// Whether the options, and not its cells, gave it its type.
  bool declared = type != Type::undecided;

  Dictionary labels{};
  /// For each label: its cells, and the line of the first.
  std::vector<int64_t> counts{};
  std::vector<int64_t> lines{};
  /// The cells that are not missing.
  int64_t filled = 0;
  /// For times: whether they are dates.
  bool dates = false;
};

/// A file's cells, each a number, a date's seconds or a label's code, or NaN where it is missing.
struct ParsedTable {
  /// The inputs, the targets, and last the split column if there is one.
  std::vector<ParsedColumn> columns;
  RowStore rows;
  /// The places, among the file's rows, of those that lack a target or an id.
  LargeVector<size_t> dropped_rows{};
  /// The order of its dates, if any of them needed one.
  DateOrder date_order = DateOrder::automatic;
  /// If the options leave the split open, and the rows are in the order of a column of dates.
  std::optional<TimeOrder> time_order{};
};

/// Whether the user has said which words stand for no value.
inline bool has_certain_missing(const TableOptions& options) {
  return options.missing_is_certain || options.missing != TableOptions().missing;
}

/// Checks the options against the header, and says in `notes` what goes unused.
std::vector<ParsedColumn> choose_columns(const TableReader& reader, const TableOptions& options,
                                         std::vector<std::string>& notes);

/// Is told, many times a second, how many rows have been read. It may be null.
using TableProgress = std::function<void(int64_t rows)>;

/// Reads the rows that have their targets and ids, and leaves no column undecided.
ParsedTable parse_table(TableReader& reader, std::vector<ParsedColumn> columns, const TableOptions& options,
                        const TableProgress& progress);

}  // namespace kindling::detail
