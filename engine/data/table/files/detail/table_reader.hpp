#pragma once

#include <cmath>
#include <filesystem>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/shards.hpp>
#include <kindling/engine/data/table/detail/cells.hpp>
#include <kindling/engine/data/table/detail/dictionary.hpp>

namespace kindling::detail {

/// What is known of a file beforehand. A 0 leaves it to the reader. A Parquet file needs none of it.
struct CsvHints {
  /// Names that the header should have.
  std::vector<std::string> names{};
  char delimiter = 0;
  char decimal = 0;
  int64_t header_line = 0;
  /// Those of a file like it: one more delimiter to try, and the mark for numbers that can be read both ways.
  char likely_delimiter = 0;
  char likely_decimal = 0;
  /// As for a TextDecoder.
  std::string encoding{};
  /// As in TableOptions.
  bool quotes_span_lines = false;
  /// For a file that has no header with most of the `names`: lists of names for its columns. The first list that has
  /// the right length is taken. They also replace the names on a `header_line`.
  std::vector<std::vector<std::string>> columns{};
};

/// Streams the rows of a table, with each cell as text. Every error names the file and, where there is one, the row.
class TableReader {
 public:
  TableReader(const TableReader&) = delete;
  TableReader& operator=(const TableReader&) = delete;
  virtual ~TableReader() = default;

  /// The columns' names. That of an unnamed one is empty.
  [[nodiscard]] const std::vector<std::string>& header() const noexcept { return header_; }
  [[nodiscard]] bool has_column(std::string_view name) const { return !name.empty() && names_.find(name) >= 0; }
  /// Throws unless exactly one column has this name.
  [[nodiscard]] size_t column(std::string_view name) const;
  /// What the file itself says that the column holds, such as "text" or "numbers". It is empty if it does not say.
  [[nodiscard]] virtual std::string_view kind_of(size_t /*column*/) const { return {}; }
  /// Whether digits in the column are no quantity.
  [[nodiscard]] bool is_text(size_t column) const { return kind_of(column) == "text"; }

  /// Whether the column can be read, and is of a type that may spell dates.
  [[nodiscard]] virtual bool may_hold_dates(size_t column) const = 0;

  /// Says which columns will be read, and which of those may be numbers. Call it once, before `next`.
  virtual void select(const std::vector<size_t>& columns, const std::vector<size_t>& numeric,
                      const MissingWords& is_missing) = 0;
  /// Lets a file of columns decode that many further rows now, on all of LibTorch's threads.
  virtual void decode_ahead(int64_t /*rows*/) {}
  /// Moves to the next row. False at the end.
  virtual bool next() = 0;
  /// A named column's cell, as it came. It may be empty if the column is not selected.
  [[nodiscard]] std::string_view raw(size_t column) const {
    return std::isnan(stored_number(column)) ? stored_text(column) : spelt(column);
  }
  [[nodiscard]] std::string_view cell(size_t column) const { return trim_cell(raw(column)); }
  /// A file with types gives the cells that may be numbers as those, and spares them the way through text. Such a cell
  /// is not missing, and its stored text is empty. Any other cell's stored number is NaN.
  [[nodiscard]] double stored_number(size_t column) const {
    return stores_numbers() ? numbers_[column] : std::numeric_limits<double>::quiet_NaN();
  }
  [[nodiscard]] bool stores_numbers() const noexcept { return !numbers_.empty(); }
  [[nodiscard]] std::string_view stored_text(size_t column) const { return (*cells_)[column]; }
  /// The text that holds the row's cells, or most of them.
  [[nodiscard]] std::string_view row_text() const noexcept { return row_text_; }
  /// NaN if the text is no number. Throws if it depends on a decimal mark that nothing has shown. One thread
  /// may call it while another is in `next`.
  double number(std::string_view text, size_t column, int64_t line) {
    return decimal_ != 0 ? parse_number(text, decimal_) : number_with_any_mark(text, column, line);
  }

  /// The current row's line, or in a file without lines its number. Both count from 1.
  [[nodiscard]] int64_t line() const noexcept { return line_; }
  /// "line 7", or "row 7".
  [[nodiscard]] virtual std::string place(int64_t line) const = 0;
  /// 0 if there is no such line.
  [[nodiscard]] int64_t header_line() const noexcept { return header_line_; }
  /// The line at which the header or the rows begin.
  [[nodiscard]] int64_t first_line() const noexcept { return first_line_; }
  /// 0 if there is none.
  [[nodiscard]] char delimiter() const noexcept { return delimiter_; }
  /// 0 while no number has had one.
  [[nodiscard]] char decimal() const noexcept { return decimal_; }

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    throw InputError(name_, ": ", parts...);
  }
  template <class... Parts>
  [[noreturn]] void fail_at(int64_t line, size_t column, const Parts&... parts) const {
    fail(place(line), ", column ", in_quotes(header_[column]), ": ", parts...);
  }

  /// Whether `select` takes a nested column, whose cells are then JSON.
  bool spells_nested = false;
  /// Whether `next` stops at a row of empty cells between other rows, so that predictions stay beside their rows.
  bool keeps_empty_rows = false;

 protected:
  /// `name` begins its errors.
  TableReader(std::string name, const CsvHints& hints)
      : decimal_(hints.decimal),
        name_(std::move(name)),
        likely_decimal_(hints.likely_decimal),
        likely_delimiter_(hints.likely_delimiter) {}

  void add_column(std::string_view name);

  const std::vector<std::string_view>* cells_ = nullptr;
  /// One for each column, or none.
  std::vector<double> numbers_;
  std::string_view row_text_;
  int64_t line_ = 0;
  int64_t header_line_ = 0;
  int64_t first_line_ = 1;
  char delimiter_ = 0;
  char decimal_;

 private:
  double number_with_any_mark(std::string_view text, size_t column, int64_t line);
  [[nodiscard]] std::string_view spelt(size_t column) const;

  std::string name_;
  mutable std::vector<std::string> spellings_;
  char likely_decimal_;
  char likely_delimiter_;
  std::vector<std::string> header_;
  Dictionary names_;
  /// For each of the names: its first and last column.
  std::vector<std::pair<size_t, size_t>> places_;
};

/// Whether the file begins as a Parquet file does.
bool is_parquet(const std::filesystem::path& path);
/// A reader of Parquet if the file is that, and otherwise of CSV.
std::unique_ptr<TableReader> open_table_file(const std::filesystem::path& path, const CsvHints& hints);
/// The same for any number of files.
std::unique_ptr<TableReader> open_table(const Shards& shards, const CsvHints& hints);

}  // namespace kindling::detail
