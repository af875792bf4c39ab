#include <kindling/engine/data/text/tasks/detail/token_rows.hpp>

#include <algorithm>

#include <ATen/ops/arange.h>
#include <ATen/ops/tensor.h>

#include <kindling/engine/data/detail/mapped.hpp>
#include <kindling/engine/data/text/text_encoding.hpp>

namespace kindling::detail {

void TokenStore::reserve(int64_t size) {
  if (numbers_.defined() && size <= numbers_.numel()) return;
  const int64_t capacity = std::max<int64_t>(size + size / 2, 1024);
  const at::Tensor larger = allocate({capacity}, at::kInt, backing_among_several(4 * capacity));
  std::ranges::copy(numbers(), larger.data_ptr<int32_t>());
  numbers_ = larger;
}

std::span<int32_t> TokenStore::numbers() const {
  return {numbers_.defined() ? numbers_.data_ptr<int32_t>() : nullptr, static_cast<size_t>(size_)};
}

void TokenStore::add(std::span<const int32_t> row) {
  reserve(size_ + std::ssize(row));
  std::ranges::copy(row, numbers_.data_ptr<int32_t>() + std::exchange(size_, size_ + std::ssize(row)));
  lengths_.push_back(static_cast<int32_t>(row.size()));
}

Column TokenStore::take(std::string name, int64_t width, int32_t padding) {
  const at::Tensor lengths = at::tensor(lengths_);
  add(TokenIds(width + 1, padding));  // With one more, the rows can be shifted.
  const TokenStore taken = std::exchange(*this, {});
  return {.name = std::move(name),
          .values = taken.numbers_.narrow(0, 0, taken.size_),
          .dtype = at::kLong,
          .ragged = Ragged{lengths.cumsum(0).sub_(lengths), lengths, width, padding}};
}

// The mask and the types are both windows on one short tensor, which has zeros and then ones.
Dataset model_inputs(const Column& ids, const at::Tensor& first_parts) {
  const int64_t width = ids.ragged->width;
  const at::Tensor steps = at::arange(2 * width).ge(width);
  const auto window = [&](const char* name, at::Tensor starts) {
    return Column{name, steps, at::kLong, 1, {}, Ragged{std::move(starts), ids.ragged->lengths, width}};
  };
  const at::Tensor zeros = ids.ragged->starts.new_zeros({ids.rows()});
  return {ids, window(TextEncoding::mask, zeros.add(width)),
          window("token_type_ids", first_parts.defined() ? first_parts.neg().add(width) : zeros)};
}

void add_next_tokens(Column labels, Dataset& rows) {
  labels.name = "labels";
  rows.add(labels);
  labels.name = "target";
  labels.ragged->starts = labels.ragged->starts.add(1);
  labels.ragged->lengths = labels.ragged->lengths.sub(1);
  rows.add(labels);
}

}  // namespace kindling::detail
