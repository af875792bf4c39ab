#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <ATen/core/Tensor.h>

namespace kindling::detail {

/// Rows of doubles, in blocks that are mapped directly. Unlike malloc's, a released one goes back to the system. Once
/// the rows are large, further blocks lie in files.
class RowStore {
 public:
  explicit RowStore(size_t width);

  /// A new last row.
  double* add();
  [[nodiscard]] size_t size() const noexcept { return size_; }
  [[nodiscard]] double* operator[](size_t row) const {
    return blocks_[row >> shift_].get() + (row & (block_rows() - 1)) * width_;
  }
  [[nodiscard]] size_t blocks() const noexcept { return blocks_.size(); }
  [[nodiscard]] size_t block_rows() const noexcept { return size_t{1} << shift_; }
  /// Says that this block's rows will not be read again. Threads may release different blocks at once.
  void release(size_t block) { blocks_[block].reset(); }

 private:
  [[nodiscard]] std::shared_ptr<double> new_block();

  size_t width_;
  size_t shift_;
  size_t size_ = 0;
  std::vector<std::shared_ptr<double>> blocks_;
  /// What is left of the latest file, with a row for each block.
  at::Tensor spare_;
};

}  // namespace kindling::detail
