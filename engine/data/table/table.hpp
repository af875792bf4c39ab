#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <kindling/engine/data/table/table_encoding.hpp>

namespace kindling {

enum class SplitBy {
  /// Stratified for one column of labels, and otherwise random.
  automatic,
  random,
  stratified,
  group,
  time,
};

/// How the features become inputs.
enum class TableInputs {
  /// Numbers are standardized, and categories are one-hot.
  basic,
  /// Numbers are scaled robustly and ranked, blanks are flagged, and dates give a trend and calendar features.
  rich,
  /// The same, but a category is one input, which holds its id. It is for a model that embeds them.
  rich_with_ids,
};

struct TableOptions {
  std::vector<std::string> target{};
  /// By default, every named column that has no other use.
  std::vector<std::string> features{};
  std::vector<std::string> ignore{};
  /// Never features. They come back from `TableEncoding::read`.
  std::vector<std::string> id{};
  /// With these two, "input" is their ids as int64 `[rows, 2]`, and the target is not standardized.
  std::string user{};
  std::string item{};
  /// These overrule what a column looks like.
  std::vector<std::string> numeric{};
  std::vector<std::string> categorical{};
  /// By default text is classes, and so is a column of only 0 and 1. Several such columns are binary.
  std::optional<TargetKind> target_kind{};

  /// For each of these three, 0 finds it out. Lines count from 1.
  char delimiter = 0;
  char decimal = 0;
  int64_t header_line = 0;
  /// What stands for no value, besides an empty cell.
  std::vector<std::string> missing{"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "\\N", "?"};

  /// Shares of the rows that have a target.
  double validation = 0.2;
  double test = 0;
  SplitBy split = SplitBy::automatic;
  /// The groups or the times, or what to stratify by if not the target.
  std::string split_column{};
  uint64_t seed = 0;

  /// A name that iconv knows, such as "shift_jis". Empty takes UTF-8, UTF-16 and Windows-1252.
  std::string encoding{};
  /// As in TableReadOptions.
  bool raw_targets = false;

  TableInputs inputs = TableInputs::basic;
  /// The names of all the columns, for a CSV file that has no header.
  std::vector<std::string> columns{};
  /// By default, the first date that has only one reading tells.
  DateOrder date_order = DateOrder::automatic;
};

struct TableData {
  /// Each has "input" and "target", in the file's order. A part with a share of 0 has no rows.
  Dataset train;
  Dataset validation;
  Dataset test;
  TableEncoding encoding;
  /// What was done to the data, a line each.
  std::vector<std::string> notes;
  /// Whether the one target was taken as a quantity unasked, though it has only a few whole values.
  bool target_may_be_classes = false;
};

/// Reads a CSV or Parquet file, splits its rows, fits an encoding to the training rows, and applies it to all.
[[nodiscard]] TableData read_table(const std::filesystem::path& path, const TableOptions& options);

}  // namespace kindling
