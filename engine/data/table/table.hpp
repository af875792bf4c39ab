#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <kindling/engine/data/table/table_encoding.hpp>

namespace kindling {

enum class SplitBy {
  /// By time if the rows are in the order of a column of dates, and otherwise `shuffled`.
  automatic,
  random,
  stratified,
  group,
  time,
  /// Stratified for one column of labels, and otherwise random.
  shuffled,
};

/// How the features become inputs.
enum class TableInputs {
  /// Numbers are standardized, and categories are one-hot.
  basic,
  /// Numbers are scaled robustly and ranked, blanks are flagged, and dates give a trend and calendar features.
  rich,
  /// Like `rich`, but a category is one input that holds its id. It is for a model that embeds categories.
  rich_with_ids,
};

struct TableOptions {
  std::vector<std::string> target{};
  /// By default, every named column that has no other use.
  std::vector<std::string> features{};
  std::vector<std::string> ignore{};
  /// Columns that are never features. `TableEncoding::read` returns their cells with the rows.
  std::vector<std::string> id{};
  /// A recommender's columns. If they are set, "input" is their ids as int64 `[rows, 2]`, and the target is not
  /// standardized.
  std::string user{};
  std::string item{};
  /// These override a column's detected type.
  std::vector<std::string> numeric{};
  std::vector<std::string> categorical{};
  /// By default, a target of text or of only 0 and 1 is `classes`, and several columns of 0 and 1 are `binary`.
  std::optional<TargetKind> target_kind{};

  /// For each of these three, 0 means that it is detected from the file. Lines count from 1.
  char delimiter = 0;
  char decimal = 0;
  int64_t header_line = 0;
  /// The texts that mark a missing value. An empty cell is always missing.
  std::vector<std::string> missing{"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "\\N", "?"};

  /// Shares of the rows that have a target.
  double validation = 0.2;
  double test = 0;
  SplitBy split = SplitBy::automatic;
  /// The column with the groups or the times. For a stratified split, the column to use instead of the target.
  std::string split_column{};
  uint64_t seed = 0;

  /// A character encoding that iconv knows, such as "windows-1252". By default, UTF-8. A byte-order mark overrules it.
  std::string encoding{};
  /// As in TableReadOptions.
  bool raw_targets = false;

  TableInputs inputs = TableInputs::basic;
  /// The names of all the columns, for a CSV file that has no header.
  std::vector<std::string> columns{};
  /// By default, the first unambiguous date decides the order.
  DateOrder date_order = DateOrder::automatic;
  LabelCase label_case = LabelCase::automatic;
  /// A word of the default `missing` may be a class, and is an error among them. This says that it is none.
  bool missing_is_certain = false;
  /// Whether a quoted cell may hold tabs and line breaks even in a file whose lines all have the same number of tabs.
  bool quotes_span_lines = false;
};

struct TableData {
  /// Each has "input" and "target", in the file's order. A part with a share of 0 has no rows.
  Dataset train;
  Dataset validation;
  Dataset test;
  TableEncoding encoding;
  /// Messages that say how the data was preprocessed, one line each.
  std::vector<std::string> notes;
  /// Whether the only target was treated as regression by default, although it has only a few distinct whole numbers.
  bool target_may_be_classes = false;
};

/// Reads CSV or Parquet files, splits their rows, fits an encoding to the training rows, and applies it to all. It
/// warns of a column that gives a target away.
[[nodiscard]] TableData read_table(const Shards& path, const TableOptions& options);

}  // namespace kindling
