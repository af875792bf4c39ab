#include <kindling/engine/data/table/detail/rows.hpp>

#include <algorithm>
#include <bit>
#include <cstring>
#include <unordered_set>

#include <kindling/engine/data/table/detail/cells.hpp>

namespace kindling::detail {
namespace {

struct HeaderCandidate {
  CsvLayout layout{};
  size_t known = 0;
  size_t filled = 0;
  size_t cells = 0;

  // A title or a remark may hold a column's name too, but is narrower or emptier than the header below it.
  [[nodiscard]] bool beats_earlier(const HeaderCandidate& other) const {
    if (known != other.known) return known > other.known;
    return filled > other.filled && (cells > other.cells || filled >= 2 * other.filled);
  }
};

// Eight bytes at a time, since the end of a loop over each cell's bytes is a branch that cannot be predicted.
inline const char* end_of_cell(const char* at, const char* end, char delimiter) {
  for (uint64_t word = 0; end - at >= 8; at += 8) {
    std::memcpy(&word, at, 8);
    const uint64_t found = first_match(word, delimiter) | first_match(word, '\n') | first_match(word, '\r');
    if (found != 0) return at + std::countr_zero(found) / 8;
  }
  while (at != end && *at != delimiter && *at != '\n' && *at != '\r') ++at;
  return at;
}

}  // namespace

RowSplitter::Outcome RowSplitter::take_quoted(const char* quote, const char* end, bool last, const char*& at) {
  bool doubled = false;
  const char* close = std::find(quote + 1, end, '"');
  for (; close != end && close[1] == '"'; close = std::find(close + 2, end, '"')) doubled = true;
  if (close == end) return last ? Outcome::open_quote : Outcome::needs_more;
  int64_t breaks = 0;
  for (const char* in = quote; in != close; ++in) breaks += *in == '\n' || (*in == '\r' && in[1] != '\n') ? 1 : 0;
  const char* after = close + 1;
  while (*after == ' ' && delimiter_ != ' ') ++after;
  if (end_of_cell(after, end, delimiter_) != after) return breaks > 0 ? Outcome::open_quote : Outcome::row;

  std::string_view cell(quote + 1, close);
  if (doubled) {
    std::string& plain = unescaped_.emplace_back();
    for (size_t i = 0; i < cell.size(); i += cell[i] == '"' ? 2 : 1) plain += cell[i];
    cell = plain;
  }
  cells_.push_back(cell);
  lines_ += breaks;
  at = after;
  return Outcome::row;
}

RowSplitter::Outcome RowSplitter::split(std::string_view& text, bool last) {
  cells_.clear();
  if (!unescaped_.empty()) unescaped_.clear();
  lines_ = 1;
  const char* at = text.data();
  const char* const end = at + text.size();
  for (;; ++at) {
    if (cells_.size() == most_csv_columns) return Outcome::too_many_cells;
    const char* const begin = at;
    const char* first = at;
    while (*first == ' ' && delimiter_ != ' ') ++first;
    if (*first == '"') {
      if (const Outcome outcome = take_quoted(first, end, last, at); outcome != Outcome::row) return outcome;
    }
    if (at == begin) {
      at = end_of_cell(first, end, delimiter_);
      cells_.emplace_back(begin, at);
    }
    if (*at != delimiter_ || *at == '\n') break;
  }
  if (!last && end - at < 2) return Outcome::needs_more;
  if (at != end) at += at[0] == '\r' && at[1] == '\n' ? 2 : 1;
  text = {at, end};
  return Outcome::row;
}

CsvLayout find_layout(std::string_view sample, bool last, const std::vector<std::string>& names,
                      std::string_view delimiters, int64_t header_line) {
  constexpr int64_t lines_searched = 100;
  const std::unordered_set<std::string_view> known(names.begin(), names.end());
  HeaderCandidate best{{delimiters.front(), std::max<int64_t>(header_line, 1)}};
  for (const char delimiter : delimiters) {
    RowSplitter splitter(delimiter);
    HeaderCandidate own;
    std::string_view text = sample;
    for (int64_t line = 1; !text.empty() && line <= (header_line > 0 ? header_line : lines_searched);
         line += splitter.lines()) {
      const auto outcome = splitter.split(text, last);
      // Reading will then stop at this row, and say why.
      if (outcome == RowSplitter::Outcome::too_many_cells && own.known == 0) return {delimiter, line};
      if (outcome != RowSplitter::Outcome::row) break;
      if (line < header_line) continue;
      HeaderCandidate row{{delimiter, line}, 0, 0, splitter.cells().size()};
      std::unordered_set<std::string_view> found;
      for (const std::string_view cell : splitter.cells()) {
        if (known.contains(trim_cell(cell))) found.insert(trim_cell(cell));
        row.filled += trim_cell(cell).empty() ? 0 : 1;
      }
      row.known = found.size();
      if (row.beats_earlier(own)) own = row;
    }
    if (std::pair(own.known, own.filled) > std::pair(best.known, best.filled)) best = own;
  }
  if (best.cells == 1 && best.known == 1 && delimiters.size() > 1) best.layout.delimiter = no_delimiter;
  return best.layout;
}

}  // namespace kindling::detail
