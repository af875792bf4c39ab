#include <kindling/engine/data/table/files/detail/read_ahead.hpp>

#include <ATen/Parallel.h>

namespace kindling::detail {

bool RowBatch::fill(TableReader& reader, const std::vector<size_t>& columns) {
  constexpr size_t enough_bytes = size_t{1} << 21;
  text_.clear();
  lines_.clear();
  width_ = columns.size();
  try {
    while (text_.size() + size() * width_ * sizeof(Span) < enough_bytes) {
      if (!reader.next()) return false;
      add(reader, columns);
    }
    return true;
  } catch (...) {
    failure_ = std::current_exception();
    return false;
  }
}

// One copy of the row's text costs much less than one of each cell.
void RowBatch::add(const TableReader& reader, const std::vector<size_t>& columns) {
  const std::string_view row = reader.row_text();
  const size_t row_begin = text_.size();
  text_ += row;
  if (cells_.size() < (size() + 1) * width_) cells_.resize((size() + 1) * width_);
  Span* span = &cells_[size() * width_];
  for (const size_t column : columns) {
    const std::string_view cell = reader.stored_text(column).empty() ? row.substr(0, 0) : reader.cell(column);
    // A cell that had doubled quotes lies elsewhere.
    const bool in_row = !std::less()(cell.data(), row.data()) && !std::less()(row.data() + row.size(), cell.data());
    const size_t begin = in_row ? row_begin + (cell.data() - row.data()) : text_.size();
    if (!in_row) text_ += cell;
    *span++ = {static_cast<uint32_t>(begin), static_cast<uint32_t>(cell.size())};
  }
  if (reader.stores_numbers()) {
    numbers_.resize(cells_.size());
    std::ranges::transform(columns, &numbers_[size() * width_],
                           [&](size_t column) { return reader.stored_number(column); });
  }
  lines_.push_back(reader.line());
}

void read_ahead(TableReader& reader, const std::vector<size_t>& columns,
                const std::function<void(const RowBatch&)>& take) {
  RowBatch current;
  RowBatch next;
  // The threads swap roles, so that a batch is taken by the one that has it in its cache.
  int64_t taker = 0;
  for (bool more = current.fill(reader, columns); more; std::swap(current, next), taker = 1 - taker) {
    reader.decode_ahead(static_cast<int64_t>(current.size()));
    // With one thread, that one does both.
    at::parallel_for(0, 2, 1, [&](int64_t begin, int64_t end) {
      for (int64_t thread = begin; thread < end; ++thread) {
        if (thread == taker)
          take(current);
        else
          more = next.fill(reader, columns);
      }
    });
  }
  take(current);
  if (current.failure()) std::rethrow_exception(current.failure());
}

}  // namespace kindling::detail
