#pragma once

#include <exception>
#include <functional>

#include <kindling/engine/data/table/files/detail/table_reader.hpp>

namespace kindling::detail {

/// A copy of some consecutive rows. It is aligned so that threads with one each share no cache line.
class alignas(64) RowBatch {
 public:
  /// Replaces the rows with the reader's next ones. False if none can follow them.
  bool fill(TableReader& reader, const std::vector<size_t>& columns);

  [[nodiscard]] size_t size() const noexcept { return lines_.size(); }
  [[nodiscard]] int64_t line(size_t row) const { return lines_[row]; }
  /// These are as the reader's, with the text trimmed. `slot` is a place in `columns`.
  [[nodiscard]] double stored_number(size_t row, size_t slot) const {
    return numbers_.empty() ? std::numeric_limits<double>::quiet_NaN() : numbers_[row * width_ + slot];
  }
  [[nodiscard]] std::string_view stored_text(size_t row, size_t slot) const {
    const Span span = cells_[row * width_ + slot];
    return {text_.data() + span.begin, span.size};
  }
  /// The text of a stored number lasts until the next call.
  [[nodiscard]] std::string_view cell(size_t row, size_t slot) const {
    const double number = stored_number(row, slot);
    return std::isnan(number) ? stored_text(row, slot) : std::string_view(spelling_ = cell_text(number));
  }
  /// What the reader threw after the last of the rows, if anything.
  [[nodiscard]] const std::exception_ptr& failure() const noexcept { return failure_; }

 private:
  struct Span {
    uint32_t begin;
    uint32_t size;
  };

  void add(const TableReader& reader, const std::vector<size_t>& columns);

  std::string text_;
  std::vector<Span> cells_;
  std::vector<double> numbers_;
  mutable std::string spelling_;
  std::vector<int64_t> lines_;
  size_t width_ = 0;
  std::exception_ptr failure_;
};

/// Hands these columns of the remaining rows to `take`, in order, while another thread cuts the next rows. The error
/// that comes first in the file is the one thrown. `take` may run on either thread, and must not use the reader's
/// current row or line.
void read_ahead(TableReader& reader, const std::vector<size_t>& columns,
                const std::function<void(const RowBatch&)>& take);

}  // namespace kindling::detail
