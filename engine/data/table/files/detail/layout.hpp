#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kindling::detail {

/// Where a table begins, and how its cells are parted.
struct CsvLayout {
  char delimiter = ',';
  /// That of the header, or where there is none of the first row.
  int64_t line = 1;
  /// The cells on that line, and how many of them are among the names that were sought.
  size_t cells = 0;
  size_t known = 0;
};

/// The start of a file.
struct CsvSample {
  std::string_view text;
  /// Whether it is all of the file.
  bool last;
  /// As for a RowSplitter.
  bool has_even_tabs;
};

/// Finds the row of `sample` that is most like a header with these names. A `header_line` above 0 is taken as given.
CsvLayout find_layout(const CsvSample& sample, const std::vector<std::string>& names, std::string_view delimiters,
                      int64_t header_line);

/// Finds the first row after `header_line` and any titles. It takes the delimiter that gives the row as many cells as
/// one of these lists has names, or else the most cells.
CsvLayout find_layout_without_header(const CsvSample& sample, const std::vector<std::vector<std::string>>& columns,
                                     std::string_view delimiters, int64_t header_line);

}  // namespace kindling::detail
