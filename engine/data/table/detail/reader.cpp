#include <kindling/engine/data/table/detail/reader.hpp>

#include <algorithm>
#include <cmath>

#include <kindling/engine/base/detail/names.hpp>

namespace kindling::detail {
namespace {

constexpr int64_t most_unpacking = 200;
constexpr int64_t always_unpacked = int64_t{1} << 25;

int64_t most_csv_bytes(const std::filesystem::path& path) {
  std::error_code not_a_plain_file;
  const auto size = static_cast<int64_t>(std::filesystem::file_size(path, not_a_plain_file));
  return not_a_plain_file ? most_tensor_bytes : std::max(most_unpacking * size, always_unpacked);
}

// The only decimal mark with which the text is a number, or 0.
char mark_shown_by(std::string_view text) {
  const bool with_point = !std::isnan(parse_number(text, '.'));
  if (with_point == !std::isnan(parse_number(text, ','))) return 0;
  return with_point ? '.' : ',';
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

void report_encoding_flaw(const InputFile& file, const std::string& encoding, int64_t line) {
  if (!encoding.empty()) file.fail("line ", line, " is not valid in the \"encoding\" ", encoding);
  warn(c10::str(file.path().string(), ": line ", line, " is not UTF-8, so such lines are read as Windows-1252; ",
                R"(to name the file's encoding, set "encoding")"));
}

CsvReader::CsvReader(const std::filesystem::path& path, const CsvHints& hints)
    : file_(path),
      encoding_(hints.encoding),
      decoder_(encoding_),
      warns_of_guess_(hints.warns_of_guess),
      most_bytes_(most_csv_bytes(path)),
      decimal_(hints.decimal),
      likely_decimal_(hints.likely_decimal),
      likely_delimiter_(hints.likely_delimiter) {
  if (decimal_ != 0 && decimal_ != '.' && decimal_ != ',') fail("the decimal mark must be a point or a comma");
  if (std::string_view("\"\r\n").find(hints.delimiter) != std::string_view::npos)
    fail("the delimiter cannot be a quote or a line break");
  read_more();
  std::string delimiters = hints.delimiter != 0 ? std::string(1, hints.delimiter) : ",;\t|";
  if (hints.delimiter == 0 && hints.likely_delimiter != 0) delimiters += hints.likely_delimiter;
  while (!ended_ && rest_.size() <= most_row_bytes && rest_.find_first_of("\r\n") == std::string_view::npos)
    read_more();
  const CsvLayout layout = find_layout(rest_, ended_, hints.names, delimiters, hints.header_line);
  splitter_ = RowSplitter(layout.delimiter);
  header_line_ = layout.header_line;
  read_header();
}

void CsvReader::read_more() {
  text_.erase(0, text_.size() - rest_.size());
  bytes_.resize(size_t{1} << 20);
  const std::string_view bytes(bytes_.data(), file_.read_some(bytes_.data(), bytes_.size()));
  if (bytes_read_ == 0 && (bytes.starts_with("PK\3\4") || bytes.starts_with("\xd0\xcf\x11\xe0")))
    fail("this is a workbook or a zip archive; save the sheet as CSV");
  ended_ = bytes.size() < bytes_.size();
  bytes_read_ += std::ssize(bytes);
  if (bytes_read_ > most_bytes_) {
    fail("it unpacks to more than the limit of ", with_commas(most_bytes_),
         " bytes for a file of its size; if that is ", "right, unpack it first");
  }
  const size_t flaw = decoder_.decode(bytes, ended_, text_);
  if (text_.find('\0') != std::string::npos) fail("this is not a text file: it holds NUL bytes");
  if (flaw != std::string::npos) report_flaw(flaw);
  if (ended_ && text_.ends_with('\x1a')) text_.pop_back();  // DOS programs end a file with it.
  rest_ = text_;
}

void CsvReader::report_flaw(size_t place) {
  const std::string_view before = std::string_view(text_).substr(0, place);
  const int64_t line = next_line_ + std::max(std::ranges::count(before, '\n'), std::ranges::count(before, '\r'));
  if (!encoding_.empty() || std::exchange(warns_of_guess_, false)) report_encoding_flaw(file_, encoding_, line);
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

void CsvReader::read_header() {
  while (line_ < header_line_) {
    if (!next_row()) fail(line_ == 1 ? "the file is empty" : c10::str("the file ends before line ", header_line_));
  }
  header_.reserve(splitter_.cells().size());
  for (size_t i = 0; i < splitter_.cells().size(); ++i) {
    header_.emplace_back(as_column_name(cell(i)));
    if (header_.back().empty()) continue;
    named_width_ = i + 1;
    const auto code = static_cast<size_t>(names_.add(header_.back()));
    if (code == places_.size()) places_.emplace_back(i, i);
    places_[code].second = i;
  }
  if (named_width_ == 0) fail("line ", line_, " should name the columns, but is empty");
}

size_t CsvReader::column(std::string_view name) const {
  if (!has_column(name)) {
    const auto& all = names_.texts();
    if (std::ranges::all_of(all, is_number))
      fail("there is no column ", in_quotes(name), "; the file needs a header line that names its columns");
    constexpr size_t most_shown = 100;
    std::vector<std::string> shown(std::min(all.size(), most_shown));
    for (size_t i = 0; i < shown.size(); ++i) {
      const std::string text = in_quotes(all[i]);
      shown[i] = text.substr(1, text.size() - 2);
    }
    fail("there is no column ", in_quotes(name), "; ", suggest(name, shown));
  }
  const auto [first, last] = places_[names_.find_stored(name)];
  if (first != last)
    fail("line ", header_line_, ": columns ", first + 1, " and ", last + 1, " are both named ", in_quotes(name));
  return first;
}

void CsvReader::find_decimal(const std::vector<size_t>& columns, const MissingWords& is_missing) {
  if (decimal_ != 0) return;
  constexpr int64_t enough = 1000;
  RowSplitter ahead(delimiter());
  std::vector<MarkVotes> votes(columns.size());
  int64_t shown = 0;
  for (std::string_view text = rest_;
       !text.empty() && shown < enough && ahead.split(text, ended_) == RowSplitter::Outcome::row;) {
    for (size_t i = 0; i < columns.size(); ++i) {
      const std::string_view cell = columns[i] < ahead.cells().size() ? trim_cell(ahead.cells()[columns[i]]) : "";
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

bool CsvReader::names_total(std::string_view cell) {
  constexpr std::array<std::string_view, 8> words{"Total", "Totals", "Totale", "TOTAL",
                                                  "total", "Grand",  "Sum",    "Summe"};
  if (cell.size() < 3 || std::string_view("TtGS").find(cell[0]) == std::string_view::npos) return false;
  return std::ranges::count(words, cell.substr(0, cell.find_first_of(" :"))) > 0;
}

void CsvReader::refuse_total(int64_t line, size_t column, double value, double sum) const {
  if (std::abs(sum) > 1 && std::abs(value / sum - 1) < 1e-3)
    fail_at(line, column, "this is the total of the rows above; delete that line");
}

bool CsvReader::repeats_header() const {
  constexpr std::string_view order_mark = "\ufeff";
  for (size_t i = 0; i < named_width_; ++i) {
    std::string_view name = cell(i);
    if (name.starts_with(order_mark)) name.remove_prefix(order_mark.size());  // Joined files each bring theirs.
    if (as_column_name(name) != header_[i]) return false;
  }
  return named_width_ > 1;
}

bool CsvReader::next() {
  const auto is_blank = [](std::string_view text) { return trim_cell(text).empty(); };
  for (int64_t blank_line = 0; next_row();) {
    const auto& cells = splitter_.cells();
    if (std::ranges::all_of(cells, is_blank)) {
      if (blank_line == 0 && row_text_.find_first_not_of(" \r\n") != std::string_view::npos) blank_line = line_;
      continue;
    }
    if (first_gap_ == 0) first_gap_ = blank_line;
    const auto extra = cells.begin() + std::min(std::ssize(cells), std::ssize(header_));
    if (cells.size() < named_width_ || !std::all_of(extra, cells.end(), is_blank)) {
      fail("line ", line_, " has ", cells.size(), cells.size() == 1 ? " cell" : " cells", ", but the header on line ",
           header_line_, " has ", header_.size(),
           cells.size() > header_.size() ? "; a cell that holds the delimiter needs quotes" : "");
    }
    if (!repeats_header()) return true;
  }
  return false;
}

double CsvReader::number_with_any_mark(std::string_view text, size_t column, int64_t line) {
  if (std::ranges::none_of(text, [](char letter) { return letter == '.' || letter == ','; }) || !is_number(text))
    return parse_number(text, '.');
  decimal_ = mark_shown_by(text);
  // Those who write decimal commas do not part their cells with commas.
  const bool is_known = delimiter() == likely_delimiter_ && likely_decimal_ != 0;
  if (decimal_ == 0 && !is_known && delimiter() == ',' && text.find('.') != std::string_view::npos) decimal_ = '.';
  // A file that parts its cells in another way comes from elsewhere, and may well mean decimals where we had thousands.
  if (decimal_ == 0 && (delimiter() == likely_delimiter_ || text.find(likely_decimal_) != std::string_view::npos))
    decimal_ = likely_decimal_;
  if (decimal_ == 0) {
    fail_at(line, column, in_quotes(text), " may have decimals or thousands, and no other number tells which; ",
            likely_delimiter_ != 0 ? "write it with no thousands mark, or another count of decimals"
                                   : R"(set "decimal" to "." or ",")");
  }
  return parse_number(text, decimal_);
}

}  // namespace kindling::detail
