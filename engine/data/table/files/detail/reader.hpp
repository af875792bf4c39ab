#pragma once

#include <optional>

#include <kindling/engine/data/table/files/detail/rows.hpp>
#include <kindling/engine/data/table/files/detail/table_reader.hpp>
#include <kindling/engine/io/detail/input_file.hpp>
#include <kindling/engine/io/detail/text.hpp>

namespace kindling::detail {

/// Streams the rows of a CSV file. All of its columns can be read, whether or not they are selected.
class CsvReader final : public TableReader {
 public:
  CsvReader(const std::filesystem::path& path, const CsvHints& hints);

  void select(const std::vector<size_t>& columns, const std::vector<size_t>& numeric,
              const MissingWords& is_missing) override;
  /// It passes over rows that are empty, or the header again.
  bool next() override;
  [[nodiscard]] bool may_hold_dates(size_t column) const override { return column < named_width_; }
  [[nodiscard]] std::string place(int64_t line) const override { return "line " + std::to_string(line); }

 private:
  void read_more();
  bool next_row();
  void find_header(const CsvHints& hints, std::string_view delimiters);
  [[nodiscard]] bool repeats_header() const;

  InputFile file_;
  std::string encoding_;
  TextDecoder decoder_;
  /// Nothing until a quote has come, as it takes a pass over the file to learn.
  std::optional<bool> has_even_tabs_;
  std::string bytes_;
  std::string text_;
  std::string_view rest_;
  bool ended_ = false;
  int64_t bytes_read_ = 0;
  int64_t most_bytes_;

  RowSplitter splitter_{','};
  int64_t next_line_ = 1;
  /// The empty rows that are handed out before the one that has been split, with the current one.
  int64_t empty_rows_ahead_ = 0;
  std::vector<std::string_view> empty_cells_;
  /// The columns up to the last that has a name.
  size_t named_width_ = 0;
};

}  // namespace kindling::detail
