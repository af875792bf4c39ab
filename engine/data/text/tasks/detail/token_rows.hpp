#pragma once

#include <span>

#include <kindling/engine/data/dataset.hpp>
#include <kindling/engine/data/text/tasks/detail/examples.hpp>

namespace kindling::detail {

/// Rows of numbers one after the other, while they are gathered. They move to a mapped file if they grow large.
class TokenStore {
 public:
  void add(std::span<const int32_t> row);
  /// All numbers so far.
  [[nodiscard]] std::span<int32_t> numbers() const;
  [[nodiscard]] int64_t rows() const { return std::ssize(lengths_); }
  /// Leaves it empty.
  [[nodiscard]] Column take(std::string name, int64_t width, int32_t padding);

 private:
  void reserve(int64_t size);

  at::Tensor numbers_;
  int64_t size_ = 0;
  std::vector<int32_t> lengths_;
};

/// The columns that a model takes: the ids as "input", their mask, and their types. `first_parts` is the number of
/// each row's tokens of type 0, if there are others.
[[nodiscard]] Dataset model_inputs(const Column& ids, const at::Tensor& first_parts = {});

/// Adds ragged labels as "labels", and as "target" with each place given the next one's label.
void add_next_tokens(Column labels, Dataset& rows);

}  // namespace kindling::detail
