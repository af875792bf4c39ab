#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <kindling/engine/data/dataset.hpp>
#include <kindling/engine/data/shards.hpp>

namespace kindling {

/// As a delimiter, it stands for any run of spaces and tabs.
inline constexpr char aligning_spaces = '\v';

/// What the targets of a table are.
enum class TargetKind {
  /// float32 `[rows, targets]`.
  numbers,
  /// One column of labels, as int64 `[rows]`.
  classes,
  /// One column of two labels, or several of 0 and 1, as float32 `[rows, targets]`.
  binary,
};

/// How to read a date such as 03/04/05.
enum class DateOrder { automatic, day_first, month_first, year_first };

/// What becomes of labels that differ only in case.
enum class LabelCase {
  /// The spellings of true, false, yes and no are one label each. Any other such classes of a target are an error.
  automatic,
  /// All stay apart.
  keep,
  /// Like `automatic`, but such classes are one.
  fold,
};

/// A period of the calendar.
enum class Cycle { day, week, month, year };

/// How one column of a table becomes numbers.
struct ColumnEncoding {
  enum class Type {
    /// `(value - offset) / scale`, and 0 for a missing cell.
    number,
    /// An input is one-hot, or all zeros for a label not seen in training. A target is the label's index in `labels`.
    category,
    /// The label's index in `labels` plus 1, or 0 for a label not seen in training.
    id,
    /// With z = `(value - offset) / scale`: `z / sqrt(1 + (z / 3)^2)`, which stays between -3 and 3. If there are
    /// `quantiles`, the value's rank among them follows, from -1.5 to 1.5. Both are 0 for a missing cell.
    robust_number,
    /// The seconds since 1970 as a `robust_number`, and then a sine and a cosine for each of the `cycles`.
    date,
    /// As `id`, but as one of the row's float32 values.
    category_id,
  };

  std::string name{};
  Type type = Type::number;
  double offset = 0;
  double scale = 1;
  /// An empty label stands for missing cells.
  std::vector<std::string> labels{};
  /// For numbers: the minimum and the maximum in the training rows, if they are known.
  std::optional<std::pair<double, double>> range{};
  /// Training values in ascending order, at evenly spaced ranks.
  std::vector<double> quantiles{};
  std::vector<Cycle> cycles{};
  /// For a `robust_number` or a `date`: whether a last input is 1 for a missing cell, and otherwise 0.
  bool flags_missing = false;

  /// How many of a row's inputs it takes.
  [[nodiscard]] int64_t width() const noexcept {
    if (type == Type::category) return std::ssize(labels);
    return (quantiles.empty() ? 1 : 2) + 2 * std::ssize(cycles) + (flags_missing ? 1 : 0);
  }
  bool operator==(const ColumnEncoding&) const = default;
};

/// One row, by column name. Empty text or NaN is a missing cell.
using TableRecord = std::map<std::string, std::variant<std::string, double, int64_t>>;

struct TableReadOptions {
  /// Whether the targets are wanted. Rows that lack one are then left out.
  bool with_targets = false;
  /// Whether standardized targets also come with their original values, in the float64 column "raw_target".
  bool raw_targets = false;
  /// The file's character encoding, if it is not the training file's.
  std::string encoding{};
};

/// Some consecutive rows of a file.
struct TableChunk {
  Dataset rows;
  /// For each of the file's id columns, the original text of each row's cell.
  std::vector<std::vector<std::string>> ids{};
};

/// What `read_table` fitted to the training rows. It encodes further rows in the same way.
struct TableEncoding {
  std::vector<ColumnEncoding> inputs{};
  std::vector<ColumnEncoding> targets{};
  TargetKind target_kind = TargetKind::numbers;
  /// The columns whose cells `read` returns in `TableChunk::ids`.
  std::vector<std::string> id_columns{};
  std::vector<std::string> missing{};
  /// The training file's delimiter and decimal mark, or 0 if it had none.
  char delimiter = 0;
  char decimal = 0;
  /// The option `encoding`, which holds for further files too.
  std::string text_encoding{};
  /// The option `columns`, for further files that have no header.
  std::vector<std::string> columns{};
  /// The training file's date order. If it is automatic, the order is detected in each further file.
  DateOrder date_order = DateOrder::automatic;
  LabelCase label_case = LabelCase::automatic;
  /// Whether a row whose class is in `missing` is left out. If not, it is an error.
  bool missing_is_certain = true;
  /// The option of that name, which holds for further files too.
  bool quotes_span_lines = false;

  /// The number of values in one row of "input".
  [[nodiscard]] int64_t input_width() const;
  /// Whether "input" is int64 ids, and not float32.
  [[nodiscard]] bool has_id_inputs() const;

  /// Hands a CSV or Parquet file's rows to `take` in order, a bounded number at a time.
  void read(const Shards& path, const TableReadOptions& options,
            const std::function<void(const TableChunk&)>& take) const;
  /// Reads all of a file's rows at once. Throws if the file has no rows.
  [[nodiscard]] Dataset read(const Shards& path, const TableReadOptions& options = {}) const;
  /// Returns the `id_columns` that the file has. This reads the file's header, so the file cannot be a pipe.
  [[nodiscard]] std::vector<std::string> id_columns_in(const Shards& path, const TableReadOptions& options = {}) const;
  /// Encodes rows that are in memory, and returns them as "input".
  [[nodiscard]] Dataset encode(const std::vector<TableRecord>& records) const;

  [[nodiscard]] nlohmann::json to_json() const;
  [[nodiscard]] static TableEncoding from_json(const nlohmann::json& saved);
  bool operator==(const TableEncoding&) const = default;
};

namespace detail {
inline constexpr const char* raw_target = "raw_target";
}  // namespace detail

}  // namespace kindling
