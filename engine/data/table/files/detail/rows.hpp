#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include <kindling/engine/data/table/table_encoding.hpp>

namespace kindling::detail {

inline constexpr size_t most_csv_columns = 65'536;
inline constexpr size_t most_cell_bytes = size_t{1} << 20;
inline constexpr size_t most_row_bytes = size_t{1} << 24;
/// The delimiter of a file with one column.
inline constexpr char no_delimiter = '\n';

/// Cuts text into rows of cells.
class RowSplitter {
 public:
  enum class Outcome { row, needs_more, open_quote, too_many_cells };

  /// `has_even_tabs` is for a file whose lines all have the same number of tabs. If tabs part its cells, or it has one
  /// column, then no quote reaches past a tab or a line break.
  explicit RowSplitter(char delimiter, bool has_even_tabs = false)
      : delimiter_(delimiter), confines_quotes_(has_even_tabs && (delimiter == '\t' || delimiter == no_delimiter)) {}

  /// Takes the first row off `text`, which a NUL must follow. `last` says that no more text will come.
  Outcome split(std::string_view& text, bool last);

  /// Without their quotes. They last until the next row, if the text does.
  [[nodiscard]] const std::vector<std::string_view>& cells() const noexcept { return cells_; }
  /// How many lines the row took.
  [[nodiscard]] int64_t lines() const noexcept { return lines_; }
  [[nodiscard]] char delimiter() const noexcept { return delimiter_; }

 private:
  /// Adds the cell that this quote opens, and moves `at` to its end. If the quote is just text, it does neither.
  Outcome take_quoted(const char* quote, const char* end, bool last, const char*& at);
  Outcome split_at_delimiters(const char*& at, const char* end, bool last);
  Outcome split_at_spaces(const char*& at, const char* end, bool last);

  char delimiter_;
  bool confines_quotes_;
  std::vector<std::string_view> cells_;
  /// For cells with doubled quotes.
  std::deque<std::string> unescaped_;
  int64_t lines_ = 0;
};

}  // namespace kindling::detail
