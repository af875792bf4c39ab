#include <kindling/apps/trainer/run_folder/fingerprint.hpp>

#include <algorithm>

#include <ATen/ops/arange.h>

#include <kindling/engine/io/detail/checksum.hpp>

namespace kindling::trainer::detail {
namespace {

using kindling::detail::Checksum;

int64_t sampling_step(const Column& column) { return 1 + static_cast<int64_t>(column.bytes()) / (64 << 20); }
bool is_raw_target(const Column& column) { return column.name == kindling::detail::raw_target; }

// Adds those rows as one tensor, but copies only about a megabyte of them at a time.
void add_rows(const Column& column, int64_t begin, int64_t end, int64_t step, Checksum& checksum) {
  std::vector<int64_t> shape = column.shape();
  shape[0] = (end - begin + step - 1) / step;
  checksum.begin_tensor(column.values, shape);
  const int64_t piece = step * (1 + column.rows() / (1 + static_cast<int64_t>(column.bytes() >> 20)));
  const at::TensorOptions indices = column.values.options().dtype(at::kLong);
  for (int64_t first = begin; first < end; first += piece)
    checksum.add_values(column.gather(at::arange(first, std::min(end, first + piece), step, indices)));
}

void add_whole(const Column& column, Checksum& checksum) {
  const int64_t rows = column.rows();
  const int64_t piece = 1 + rows / (4 * sampling_step(column));
  for (int64_t first = 0; first < rows; first += piece)
    add_rows(column, first, std::min(rows, first + piece), 1, checksum);
}

std::string sampled_checksum(const Splits& data) {
  Checksum checksum;
  for (const Dataset* set : {&data.train, &data.validation}) {
    checksum.add(std::to_string(set->rows()));
    for (const Column& column : *set) {
      if (!is_raw_target(column)) add_rows(column, 0, set->rows(), sampling_step(column), checksum);
    }
  }
  return checksum.text();
}

}  // namespace

Fingerprint fingerprint_of(const Splits& data) {
  Checksum rest;
  for (const Dataset* set : {&data.train, &data.validation, &data.test}) {
    for (const Column& column : *set) {
      if (set == &data.test || is_raw_target(column) || sampling_step(column) > 1) add_whole(column, rest);
    }
  }
  return {sampled_checksum(data), rest.text()};
}

}  // namespace kindling::trainer::detail
