#pragma once

#include <kindling/engine/data/table/table_encoding.hpp>

namespace kindling::detail {

/// Fills the tensors of a data set, row by row.
class RowWriter {
 public:
  RowWriter(const TableEncoding& encoding, int64_t capacity, const TableReadOptions& options,
            Backing backing = Backing::memory);

  /// Takes a value for each input and then each target: a number, or a label's place. NaN is missing or unseen.
  void add(const double* values);
  /// Takes such values for many rows, one after another, on LibTorch's threads.
  void add_all(const std::vector<double>& values, size_t per_row);
  /// Passes over rows that a copy of this writer fills. Copies share the tensors.
  void skip(int64_t rows);
  [[nodiscard]] int64_t size() const noexcept { return size_; }
  /// The rows so far, not copied.
  [[nodiscard]] Dataset rows() const;

 private:
  const TableEncoding* encoding_;
  at::Tensor input_;
  at::Tensor target_;
  at::Tensor raw_target_;
  /// Where the next row goes. Of each pair, the one of the tensor's dtype is set.
  float* input_numbers_ = nullptr;
  int64_t* input_ids_ = nullptr;
  float* target_numbers_ = nullptr;
  int64_t* target_labels_ = nullptr;
  double* raw_numbers_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace kindling::detail
