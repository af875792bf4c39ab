#include <kindling/engine/data/table/files/detail/layout.hpp>

#include <algorithm>
#include <unordered_set>

#include <kindling/engine/data/table/detail/cells.hpp>
#include <kindling/engine/data/table/files/detail/rows.hpp>

namespace kindling::detail {
namespace {

constexpr int64_t lines_searched = 100;

struct HeaderCandidate {
  CsvLayout layout{};
  size_t filled = 0;

  // A title or a remark may hold a column's name too, but is narrower or emptier than the header below it.
  [[nodiscard]] bool beats_earlier(const HeaderCandidate& other) const {
    if (layout.known != other.layout.known) return layout.known > other.layout.known;
    return filled > other.filled && (layout.cells > other.layout.cells || filled >= 2 * other.filled);
  }
};

// The cells of the first row that has any, and otherwise `if_none`.
size_t next_width(char delimiter, std::string_view text, bool last, size_t if_none) {
  RowSplitter splitter(delimiter);
  while (!text.empty() && splitter.split(text, last) == RowSplitter::Outcome::row) {
    if (!splitter.cells().empty()) return splitter.cells().size();
  }
  return if_none;
}

size_t width_without_empty_end(const std::vector<std::string_view>& cells) {
  size_t width = cells.size();
  while (width > 0 && trim_cell(cells[width - 1]).empty()) --width;
  return width;
}

}  // namespace

CsvLayout find_layout(const CsvSample& sample, const std::vector<std::string>& names, std::string_view delimiters,
                      int64_t header_line) {
  const std::unordered_set<std::string_view> known(names.begin(), names.end());
  HeaderCandidate best{{delimiters.front(), std::max<int64_t>(header_line, 1)}};
  for (const char delimiter : delimiters) {
    // Any sentence has spaces, so they are the last resort, and need a name and a row that fits below it.
    const bool is_guess = delimiter == aligning_spaces && delimiters.size() > 1;
    if (is_guess && best.layout.known > 0) continue;
    RowSplitter splitter(delimiter, sample.has_even_tabs);
    HeaderCandidate own;
    std::string_view text = sample.text;
    for (int64_t line = 1; !text.empty() && line <= (header_line > 0 ? header_line : lines_searched);
         line += splitter.lines()) {
      const auto outcome = splitter.split(text, sample.last);
      // Reading will then stop at this row, and say why.
      if (outcome == RowSplitter::Outcome::too_many_cells && own.layout.known == 0 && !is_guess)
        return {delimiter, line};
      if (outcome != RowSplitter::Outcome::row) break;
      if (line < header_line) continue;
      HeaderCandidate row{{delimiter, line, splitter.cells().size()}};
      std::unordered_set<std::string_view> found;
      for (const std::string_view cell : splitter.cells()) {
        if (known.contains(trim_cell(cell))) found.insert(trim_cell(cell));
        row.filled += trim_cell(cell).empty() ? 0 : 1;
      }
      row.layout.known = found.size();
      if (is_guess && (found.empty() || next_width(delimiter, text, sample.last, row.filled) != row.filled)) continue;
      if (row.beats_earlier(own)) own = row;
    }
    if (std::pair(own.layout.known, own.filled) > std::pair(best.layout.known, best.filled)) best = own;
  }
  if (best.layout.cells == 1 && best.layout.known == 1 && delimiters.size() > 1) best.layout.delimiter = no_delimiter;
  return best.layout;
}

CsvLayout find_layout_without_header(const CsvSample& sample, const std::vector<std::vector<std::string>>& columns,
                                     std::string_view delimiters, int64_t header_line) {
  std::vector<CsvLayout> misfits;
  std::vector<CsvLayout> fits;
  for (const char delimiter : delimiters) {
    RowSplitter splitter(delimiter, sample.has_even_tabs);
    std::string_view text = sample.text;
    for (int64_t line = 1; !text.empty() && line <= header_line + lines_searched; line += splitter.lines()) {
      if (splitter.split(text, sample.last) != RowSplitter::Outcome::row) break;
      const size_t cells = splitter.cells().size();
      const size_t filled = width_without_empty_end(splitter.cells());
      if (line <= header_line || filled == 0) continue;
      const auto list = std::ranges::find_if(
          columns, [&](const auto& names) { return filled <= names.size() && names.size() <= cells; });
      if (list == columns.end() && cells == 1 && !is_number(trim_cell(splitter.cells()[0])))
        continue;  // It is a title.
      (list != columns.end() ? fits : misfits)
          .push_back({delimiter, line, list != columns.end() ? list->size() : cells});
      break;
    }
  }
  // A title may have as many words as there are columns, so spaces come after the other delimiters.
  const auto by_spaces = [](const CsvLayout& layout) { return layout.delimiter == aligning_spaces; };
  if (!fits.empty()) {
    return std::ranges::max(fits, {}, [&](const auto& each) {
      return std::tuple(!by_spaces(each) && each.cells > 1, each.cells, -each.line);
    });
  }
  if (misfits.empty()) return {delimiters.front(), header_line + 1};
  return std::ranges::max(misfits, {}, [&](const auto& each) {
    return std::pair(!by_spaces(each) && each.delimiter != '\t' && each.cells > 1, each.cells);
  });
}

}  // namespace kindling::detail
