#include <kindling/engine/data/table/files/detail/reader.hpp>

#include <algorithm>
#include <cmath>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/table/files/detail/even_tabs.hpp>
#include <kindling/engine/data/table/files/detail/layout.hpp>

namespace kindling::detail {
namespace {

constexpr int64_t most_unpacking = 200;
constexpr int64_t always_unpacked = int64_t{1} << 25;

int64_t most_csv_bytes(const std::filesystem::path& path) {
  std::error_code not_a_plain_file;
  const auto size = static_cast<int64_t>(std::filesystem::file_size(path, not_a_plain_file));
  return not_a_plain_file ? most_tensor_bytes : std::max(most_unpacking * size, always_unpacked);
}

// What the first cells of a column say about the decimal mark.
struct MarkVotes {
  int64_t numbers = 0;
  int64_t words = 0;
  int64_t points = 0;
  int64_t commas = 0;

  // Returns whether the cell shows a mark.
  bool add(std::string_view cell) {
    const char mark = mark_shown_by(cell);
    ++(mark != 0 || is_number(cell) ? numbers : words);
    if (mark != 0) ++(mark == '.' ? points : commas);
    return mark != 0;
  }
};

// "Unnamed: 0" is what pandas calls a column that it found unnamed.
std::string_view as_column_name(std::string_view cell) { return cell.starts_with("Unnamed: ") ? "" : cell; }

}  // namespace

CsvReader::CsvReader(const std::filesystem::path& path, const CsvHints& hints)
    : TableReader(path, hints),
      file_(path),
      encoding_(hints.encoding),
      decoder_(encoding_),
      has_even_tabs_(hints.quotes_span_lines ? std::optional(false) : std::nullopt),
      most_bytes_(most_csv_bytes(path)) {
  if (decimal_ != 0 && decimal_ != '.' && decimal_ != ',') fail("the decimal mark must be a point or a comma");
  if (std::string_view("\"\r\n").find(hints.delimiter) != std::string_view::npos)
    fail("the delimiter cannot be a quote or a line break");
  cells_ = &splitter_.cells();
  read_more();
  std::string delimiters = hints.delimiter != 0 ? std::string(1, hints.delimiter) : ",;\t|";
  if (hints.delimiter == 0 && hints.likely_delimiter != 0) delimiters += hints.likely_delimiter;
  if (hints.delimiter == 0) delimiters += aligning_spaces;
  while (!ended_ && rest_.size() <= most_row_bytes && rest_.find_first_of("\r\n") == std::string_view::npos)
    read_more();
  find_header(hints, delimiters);
}

void CsvReader::read_more() {
  text_.erase(0, text_.size() - rest_.size());
  bytes_.resize(size_t{1} << 20);
  const std::string_view bytes(bytes_.data(), file_.read_some(bytes_.data(), bytes_.size()));
  if (bytes_read_ == 0 && (bytes.starts_with("PK\3\4") || bytes.starts_with("\xd0\xcf\x11\xe0")))
    fail("this is a workbook or a zip archive; save the sheet as CSV");
  if (bytes_read_ == 0 && bytes.starts_with("PAR1\x15")) fail("a Parquet file cannot be gzipped, or come from a pipe");
  ended_ = bytes.size() < bytes_.size();
  bytes_read_ += std::ssize(bytes);
  if (bytes_read_ > most_bytes_) {
    fail("it unpacks to more than the limit of ", with_commas(most_bytes_),
         " bytes for a file of its size; if that is ", "right, unpack it first");
  }
  const bool is_valid = decoder_.decode(bytes, ended_, text_);
  if (text_.find('\0') != std::string::npos) fail(nul_fault);
  if (!is_valid) fail("line ", next_line_ + line_breaks_in(text_), ' ', decoder_.fault());
  if (ended_ && text_.ends_with('\x1a')) text_.pop_back();  // DOS programs end a file with it.
  rest_ = text_;
  if (has_even_tabs_ || text_.find('"') == std::string::npos) return;
  has_even_tabs_ = has_even_tabs(file_.path(), encoding_, text_);
  splitter_ = RowSplitter(splitter_.delimiter(), *has_even_tabs_);
}

bool CsvReader::next_row() {
  using enum RowSplitter::Outcome;
  line_ = next_line_;
  for (;; read_more()) {
    if (rest_.empty() && ended_) return false;
    const size_t before = rest_.size();
    const auto outcome = splitter_.split(rest_, ended_);
    if (outcome == open_quote) fail("line ", line_, ": a quote opens a cell, and none closes it");
    if (outcome == too_many_cells)
      fail("line ", line_, ": it has more than the limit of ", with_commas(most_csv_columns), " columns");
    const size_t length = outcome == row ? before - rest_.size() : before;
    if (length > most_row_bytes) {
      fail("line ", line_, ": the row is longer than the limit of ", most_row_bytes >> 20,
           " MiB; is a quote left open?");
    }
    if (outcome == needs_more) continue;
    for (size_t i = 0; length > most_cell_bytes && i < splitter_.cells().size(); ++i) {
      if (raw(i).size() > most_cell_bytes)
        fail("line ", line_, ", column ", i + 1, ": the cell is longer than the limit of ", most_cell_bytes >> 20,
             " MiB");
    }
    row_text_ = {rest_.data() - length, length};
    next_line_ += splitter_.lines();
    return true;
  }
}

void CsvReader::find_header(const CsvHints& hints, std::string_view delimiters) {
  const CsvSample sample{rest_, ended_, has_even_tabs_.value_or(false)};
  CsvLayout layout = find_layout(sample, hints.names, delimiters, hints.header_line);
  const std::vector<std::string>* names = nullptr;
  if (!hints.columns.empty() && (hints.header_line > 0 || 2 * layout.known <= hints.names.size())) {
    layout = find_layout_without_header(sample, hints.columns, delimiters, hints.header_line);
    const auto fits = [&](const auto& list) { return list.size() == layout.cells; };
    const auto found = std::ranges::find_if(hints.columns, fits);
    if (layout.cells > 0 && found == hints.columns.end()) {
      fail("line ", layout.line, " has ", counted(static_cast<int64_t>(layout.cells), "cell"),
           R"(, but "columns" names )", hints.columns.front().size(), ": ", short_list(hints.columns.front()));
    }
    names = layout.cells > 0 ? &*found : &hints.columns.front();
  }
  splitter_ = RowSplitter(layout.delimiter, sample.has_even_tabs);
  delimiter_ = layout.delimiter == no_delimiter ? '\0' : layout.delimiter;
  first_line_ = layout.line;
  header_line_ = names == nullptr ? layout.line : 0;
  while (next_line_ < layout.line + (names == nullptr ? 1 : 0)) {
    if (!next_row()) fail(line_ == 1 ? "the file is empty" : c10::str("the file ends before line ", layout.line));
  }
  for (size_t i = 0; i < (names != nullptr ? names->size() : splitter_.cells().size()); ++i) {
    add_column(names != nullptr ? trim_cell((*names)[i]) : as_column_name(cell(i)));
    if (!header().back().empty()) named_width_ = i + 1;
  }
  if (named_width_ == 0) fail("line ", line_, " should name the columns, but is empty");
}

// Settles the decimal mark, if the first rows show it.
void CsvReader::select(const std::vector<size_t>& /*columns*/, const std::vector<size_t>& numeric,
                       const MissingWords& is_missing) {
  if (decimal_ != 0) return;
  constexpr int64_t enough = 1000;
  RowSplitter ahead(splitter_.delimiter(), has_even_tabs_.value_or(false));
  std::vector<MarkVotes> votes(numeric.size());
  int64_t shown = 0;
  for (std::string_view text = rest_;
       !text.empty() && shown < enough && ahead.split(text, ended_) == RowSplitter::Outcome::row;) {
    for (size_t i = 0; i < numeric.size(); ++i) {
      const std::string_view cell = numeric[i] < ahead.cells().size() ? trim_cell(ahead.cells()[numeric[i]]) : "";
      if (!is_missing(cell) && votes[i].add(cell)) ++shown;
    }
  }
  int64_t points = 0;
  int64_t commas = 0;
  for (const MarkVotes& column : votes) {
    if (column.words > column.numbers) continue;  // Among texts, "2.1" is a name.
    points += column.points;
    commas += column.commas;
  }
  if (points + commas > 0) decimal_ = commas > points ? ',' : '.';
}

bool CsvReader::repeats_header() const {
  constexpr std::string_view order_mark = "\ufeff";
  for (size_t i = 0; i < named_width_; ++i) {
    std::string_view name = cell(i);
    if (name.starts_with(order_mark)) name.remove_prefix(order_mark.size());  // Joined files each bring theirs.
    if (as_column_name(name) != header()[i]) return false;
  }
  return named_width_ > 1;
}

bool CsvReader::next() {
  const auto is_blank = [](std::string_view text) { return trim_cell(text).empty(); };
  if (empty_rows_ahead_ > 0) {
    if (--empty_rows_ahead_ == 0) cells_ = &splitter_.cells();
    return true;
  }
  for (int64_t empty_rows = 0; next_row();) {
    const auto& cells = splitter_.cells();
    if (std::ranges::all_of(cells, is_blank)) {
      if (!keeps_empty_rows || row_text_.find_first_not_of(" \r\n") == std::string_view::npos) continue;
      // In a file of one column, it is a quoted cell, and no spreadsheet's leftover.
      if (header().size() == 1) return true;
      ++empty_rows;
      continue;
    }
    const auto extra = cells.begin() + std::min(std::ssize(cells), std::ssize(header()));
    if (cells.size() < named_width_ || !std::all_of(extra, cells.end(), is_blank)) {
      fail("line ", line_, " has ", cells.size(), cells.size() == 1 ? " cell" : " cells", ", but ",
           header_line_ > 0 ? c10::str("the header on line ", header_line_, " has ") : "\"columns\" names ",
           header().size(), cells.size() > header().size() ? "; a cell that holds the delimiter needs quotes" : "");
    }
    if (repeats_header()) continue;
    if (empty_rows_ahead_ = empty_rows; empty_rows > 0) {
      empty_cells_.resize(header().size());
      cells_ = &empty_cells_;
    }
    return true;
  }
  return false;
}

}  // namespace kindling::detail
