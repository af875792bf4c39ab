#include <kindling/engine/data/table/detail/row_writer.hpp>

#include <algorithm>
#include <cmath>

#include <ATen/Parallel.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/detail/mapped.hpp>
#include <kindling/engine/data/table/detail/rich_inputs.hpp>
#include <kindling/engine/io/detail/input_file.hpp>

namespace kindling::detail {
namespace {

at::Tensor room_for(at::IntArrayRef shape, at::ScalarType dtype, Backing backing) {
  const int64_t bytes = checked_bytes(shape, dtype);
  if (bytes < 0)
    throw InputError("a table of shape ", shape, " is past the limit of ", most_tensor_bytes >> 30, " GiB");
  try {
    return allocate(shape, dtype, backing);
  } catch (const c10::Error&) {
    throw InputError("there is not enough memory for a table of shape ", shape, ", ", with_commas(bytes), " bytes");
  }
}

float standardized(double value, const ColumnEncoding& column) {
  return std::isnan(value) ? 0 : static_cast<float>((value - column.offset) / column.scale);
}

}  // namespace

RowWriter::RowWriter(const TableEncoding& encoding, int64_t capacity, const TableReadOptions& options, Backing backing)
    : encoding_(&encoding),
      input_(room_for({capacity, encoding.input_width()}, encoding.has_id_inputs() ? at::kLong : at::kFloat, backing)) {
  if (encoding.has_id_inputs()) {
    input_ids_ = input_.data_ptr<int64_t>();
  } else {
    input_numbers_ = input_.data_ptr<float>();
  }
  if (options.with_targets && encoding.target_kind == TargetKind::classes) {
    target_ = room_for({capacity}, at::kLong, backing);
    target_labels_ = target_.data_ptr<int64_t>();
  } else if (options.with_targets) {
    target_ = room_for({capacity, std::ssize(encoding.targets)}, at::kFloat, backing);
    target_numbers_ = target_.data_ptr<float>();
    if (options.raw_targets && encoding.target_kind == TargetKind::numbers && !encoding.has_id_inputs()) {
      raw_target_ = room_for(target_.sizes(), at::kDouble, backing);
      raw_numbers_ = raw_target_.data_ptr<double>();
    }
  }
}

void RowWriter::add(const double* values) {
  for (const ColumnEncoding& column : encoding_->inputs) {
    const double value = *values++;
    if (input_ids_ != nullptr) {
      *input_ids_++ = std::isnan(value) ? 0 : static_cast<int64_t>(value) + 1;
    } else if (column.type == ColumnEncoding::Type::number) {
      *input_numbers_++ = standardized(value, column);
    } else if (column.type == ColumnEncoding::Type::category_id) {
      *input_numbers_++ = std::isnan(value) ? 0 : static_cast<float>(value + 1);
    } else if (column.type == ColumnEncoding::Type::category) {
      std::fill_n(input_numbers_, column.width(), 0.0F);
      if (!std::isnan(value)) input_numbers_[static_cast<int64_t>(value)] = 1;
      input_numbers_ += column.width();
    } else {
      write_rich_input(column, value, input_numbers_);
      input_numbers_ += column.width();
    }
  }
  if (target_labels_ != nullptr) *target_labels_++ = static_cast<int64_t>(*values);
  if (raw_numbers_ != nullptr) raw_numbers_ = std::copy_n(values, encoding_->targets.size(), raw_numbers_);
  if (target_numbers_ != nullptr) {
    for (const ColumnEncoding& column : encoding_->targets) *target_numbers_++ = standardized(*values++, column);
  }
  ++size_;
}

void RowWriter::add_all(const std::vector<double>& values, size_t per_row) {
  const auto rows = static_cast<int64_t>(values.size() / per_row);
  at::parallel_for(0, rows, 1 + 4096 / static_cast<int64_t>(per_row), [&](int64_t begin, int64_t end) {
    RowWriter writer = *this;
    writer.skip(begin);
    for (int64_t row = begin; row < end; ++row) writer.add(&values[row * per_row]);
  });
  skip(rows);
}

void RowWriter::skip(int64_t rows) {
  if (input_numbers_ != nullptr) input_numbers_ += rows * input_.size(1);
  if (input_ids_ != nullptr) input_ids_ += rows * input_.size(1);
  if (target_numbers_ != nullptr) target_numbers_ += rows * target_.size(1);
  if (target_labels_ != nullptr) target_labels_ += rows;
  if (raw_numbers_ != nullptr) raw_numbers_ += rows * target_.size(1);
  size_ += rows;
}

Dataset RowWriter::rows() const {
  Dataset result{{"input", input_.slice(0, 0, size_)}};
  if (target_.defined()) result.add({"target", target_.slice(0, 0, size_)});
  if (raw_target_.defined()) result.add({raw_target, raw_target_.slice(0, 0, size_)});
  return result;
}

}  // namespace kindling::detail
