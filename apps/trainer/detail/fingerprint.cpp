#include <kindling/apps/trainer/detail/fingerprint.hpp>

#include <algorithm>

#include <ATen/ops/arange.h>

#include <kindling/engine/io/detail/checksum.hpp>

namespace kindling::trainer::detail {
namespace {

using kindling::detail::Checksum;

int64_t sampling_step(const Column& column) { return 1 + static_cast<int64_t>(column.bytes()) / (64 << 20); }
bool is_raw_target(const Column& column) { return column.name == kindling::detail::raw_target; }

at::Tensor rows_of(const Column& column, int64_t begin, int64_t end, int64_t step) {
  return column.gather(at::arange(begin, end, step, column.values.options().dtype(at::kLong)));
}

void add_whole(const Column& column, Checksum& checksum) {
  const int64_t rows = column.rows();
  const int64_t piece = 1 + rows / (4 * sampling_step(column));
  for (int64_t first = 0; first < rows; first += piece)
    checksum.add(rows_of(column, first, std::min(rows, first + piece), 1));
}

}  // namespace

std::string sampled_checksum(const Splits& data) {
  Checksum checksum;
  for (const Dataset* set : {&data.train, &data.validation}) {
    checksum.add(std::to_string(set->rows()));
    for (const Column& column : *set) {
      if (!is_raw_target(column)) checksum.add(rows_of(column, 0, set->rows(), sampling_step(column)));
    }
  }
  return checksum.text();
}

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
