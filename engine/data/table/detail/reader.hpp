#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <kindling/engine/data/table/detail/cells.hpp>
#include <kindling/engine/data/table/detail/dictionary.hpp>
#include <kindling/engine/data/table/detail/rows.hpp>
#include <kindling/engine/io/detail/input_file.hpp>
#include <kindling/engine/io/detail/text.hpp>

namespace kindling::detail {

/// What is known of a file beforehand. A 0 leaves it to the reader.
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
  bool warns_of_guess = true;
};

/// For a line in which a TextDecoder has found a flaw. It throws if the encoding was named, and otherwise warns.
void report_encoding_flaw(const InputFile& file, const std::string& encoding, int64_t line);

/// Streams the rows of a CSV file. Every error names the file and, where there is one, the line.
class CsvReader {
 public:
  CsvReader(const std::filesystem::path& path, const CsvHints& hints);
  CsvReader(const CsvReader&) = delete;
  CsvReader& operator=(const CsvReader&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return file_.path(); }
  /// The columns' names. That of an unnamed one is empty.
  [[nodiscard]] const std::vector<std::string>& header() const noexcept { return header_; }
  [[nodiscard]] bool has_column(std::string_view name) const { return !name.empty() && names_.find_stored(name) >= 0; }
  /// Throws unless exactly one column has this name.
  [[nodiscard]] size_t column(std::string_view name) const;
  /// Settles the decimal mark, if the first rows of these columns show it. Call it before `next`.
  void find_decimal(const std::vector<size_t>& columns, const MissingWords& is_missing);

  /// Moves to the next row that is neither empty nor the header again. False at the end.
  bool next();
  /// A named column's cell, as it came.
  [[nodiscard]] std::string_view raw(size_t column) const { return splitter_.cells()[column]; }
  [[nodiscard]] std::string_view cell(size_t column) const { return trim_cell(raw(column)); }
  [[nodiscard]] std::string_view row_text() const noexcept { return row_text_; }
  /// NaN if the text is no number. Throws if it depends on a decimal mark that nothing has shown. One thread
  /// may call it while another is in `next`.
  double number(std::string_view text, size_t column, int64_t line) {
    return decimal_ != 0 ? parse_number(text, decimal_) : number_with_any_mark(text, column, line);
  }

  [[nodiscard]] int64_t line() const noexcept { return line_; }
  /// The first line that was passed over for having only empty cells, with further rows after it. 0 if there is none.
  [[nodiscard]] int64_t first_gap() const noexcept { return first_gap_; }
  [[nodiscard]] int64_t header_line() const noexcept { return header_line_; }
  [[nodiscard]] char delimiter() const noexcept { return splitter_.delimiter(); }
  /// 0 while no number has had one.
  [[nodiscard]] char decimal() const noexcept { return decimal_; }

  /// Whether a row's first cell calls it a total.
  [[nodiscard]] static bool names_total(std::string_view cell);
  /// For such a row: throws if its `value` is the `sum` of those above.
  void refuse_total(int64_t line, size_t column, double value, double sum) const;

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    file_.fail(parts...);
  }
  template <class... Parts>
  [[noreturn]] void fail_at(int64_t line, size_t column, const Parts&... parts) const {
    fail("line ", line, ", column ", in_quotes(header_[column]), ": ", parts...);
  }

 private:
  void read_more();
  void report_flaw(size_t place);
  bool next_row();
  void read_header();
  [[nodiscard]] bool repeats_header() const;
  double number_with_any_mark(std::string_view text, size_t column, int64_t line);

  InputFile file_;
  std::string encoding_;
  TextDecoder decoder_;
  bool warns_of_guess_;
  std::string bytes_;
  std::string text_;
  std::string_view rest_;
  bool ended_ = false;
  int64_t bytes_read_ = 0;
  int64_t most_bytes_;

  RowSplitter splitter_{','};
  std::string_view row_text_;
  int64_t line_ = 0;
  int64_t next_line_ = 1;
  int64_t header_line_ = 0;
  std::vector<std::string> header_;
  /// The columns up to the last that has a name.
  size_t named_width_ = 0;
  Dictionary names_;
  /// For each of the names: its first and last column.
  std::vector<std::pair<size_t, size_t>> places_;
  char decimal_;
  char likely_decimal_;
  char likely_delimiter_;
  int64_t first_gap_ = 0;
};

}  // namespace kindling::detail
