#include <kindling/engine/data/table/files/detail/rows.hpp>

#include <algorithm>
#include <bit>
#include <cstring>

#include <kindling/engine/data/table/detail/cells.hpp>

namespace kindling::detail {
namespace {

const char* end_of_word(const char* at) { return at + std::strcspn(at, " \t\r\n"); }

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
  if (confines_quotes_) end = end_of_cell(quote, end, delimiter_);
  bool doubled = false;
  const char* close = std::find(quote + 1, end, '"');
  for (; close != end && close[1] == '"'; close = std::find(close + 2, end, '"')) doubled = true;
  if (close == end && confines_quotes_) return Outcome::row;
  if (close == end) return last ? Outcome::open_quote : Outcome::needs_more;
  int64_t breaks = 0;
  for (const char* in = quote; in != close; ++in) breaks += *in == '\n' || (*in == '\r' && in[1] != '\n') ? 1 : 0;
  const char* after = close + 1;
  const bool is_aligned = delimiter_ == aligning_spaces;
  while (*after == ' ' && delimiter_ != ' ' && !is_aligned) ++after;
  if ((is_aligned ? end_of_word(after) : end_of_cell(after, end, delimiter_)) != after)
    return breaks > 0 ? Outcome::open_quote : Outcome::row;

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

inline RowSplitter::Outcome RowSplitter::split_at_delimiters(const char*& at, const char* end, bool last) {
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
    if (*at != delimiter_ || *at == '\n') return Outcome::row;
  }
}

RowSplitter::Outcome RowSplitter::split_at_spaces(const char*& at, const char* end, bool last) {
  for (;;) {
    at += std::strspn(at, " \t");
    if (at == end || *at == '\n' || *at == '\r') return Outcome::row;
    if (cells_.size() == most_csv_columns) return Outcome::too_many_cells;
    const char* const begin = at;
    if (*begin == '"') {
      if (const Outcome outcome = take_quoted(begin, end, last, at); outcome != Outcome::row) return outcome;
    }
    if (at != begin) continue;
    at = end_of_word(begin);
    cells_.emplace_back(begin, at);
  }
}

RowSplitter::Outcome RowSplitter::split(std::string_view& text, bool last) {
  cells_.clear();
  if (!unescaped_.empty()) unescaped_.clear();
  lines_ = 1;
  const char* at = text.data();
  const char* const end = at + text.size();
  const Outcome outcome =
      delimiter_ == aligning_spaces ? split_at_spaces(at, end, last) : split_at_delimiters(at, end, last);
  if (outcome != Outcome::row) return outcome;
  if (!last && end - at < 2) return Outcome::needs_more;
  if (at != end) at += at[0] == '\r' && at[1] == '\n' ? 2 : 1;
  text = {at, end};
  return Outcome::row;
}

}  // namespace kindling::detail
