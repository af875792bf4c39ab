#include <kindling/engine/fused/cpu/detail/host_access.hpp>

#include <algorithm>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/pass.hpp>
#include <kindling/engine/device/detail/op_watcher.hpp>
#include <kindling/engine/fused/detail/batch_fields.hpp>

namespace kindling::detail {
namespace {

constexpr int64_t most_bytes_ahead = 256;
constexpr size_t cached_bytes = 16 << 20;

}  // namespace

std::optional<HostRows> HostRows::of(const Batch& batch, std::string_view name) {
  OpWatcher::announce_host_work("it runs a fused step, which calls no operators");
  HostRows rows;
  const Rows& selection = batch.rows();
  const Pass* pass = batch.has_gathered() ? nullptr : plain_pass_of(batch);
  const Column* column = pass != nullptr ? find_named(pass->data, name) : nullptr;
  if (column != nullptr && column->values.is_cpu() && is_readable_in_place(*column) &&
      batch.size() == selection.count) {
    rows.values_ = column->values;
    rows.dtype_ = column->dtype.value_or(column->values.scalar_type());
    rows.order_ = pass->order.const_data_ptr<int64_t>() + selection.begin;
    rows.divisor_ = static_cast<float>(column->divisor);
  } else {
    const at::Tensor tensor = rows_in_field(batch, name);
    if (!tensor.defined() || !tensor.is_cpu()) return std::nullopt;
    rows.dtype_ = tensor.scalar_type();
    rows.values_ = tensor.to(tensor.is_floating_point() ? at::kFloat : at::kLong).contiguous();
  }
  if (rows.values_.numel() == 0) return std::nullopt;
  rows.data_ = static_cast<const char*>(rows.values_.const_data_ptr());
  rows.width_ = rows.values_.numel() / rows.values_.size(0);
  rows.row_bytes_ = rows.width_ * rows.values_.element_size();
  // Short rows of large data each miss the caches and the page tables, so the next batch's are asked for now.
  if (rows.order_ != nullptr && rows.row_bytes_ <= most_bytes_ahead && rows.values_.nbytes() > cached_bytes) {
    const int64_t end = std::min(2 * selection.count, pass->order.numel() - selection.begin);
    for (int64_t sample = selection.count; sample < end; ++sample) rows.prefetch(sample);
  }
  return rows;
}

template <class Stored>
void HostRows::read_as(int64_t first, int64_t count, float* to, int64_t stride) const {
  constexpr int64_t ahead = 4;
  for (int64_t i = 0; i < count; ++i, to += stride) {
    const auto* row = reinterpret_cast<const Stored*>(address(first + i));
    // A loop this short lets the CPU fetch many rows at once by itself.
    if (width_ < simd::lanes || (!std::same_as<Stored, float> && !std::same_as<Stored, uint8_t>)) {
      for (int64_t column = 0; column < width_; ++column)
        to[column] = std::same_as<Stored, uint8_t> ? row[column] / divisor_ : static_cast<float>(row[column]);
      continue;
    }
    if (i + ahead < count) prefetch(first + i + ahead);
    if constexpr (std::same_as<Stored, float>) simd::scale(row, to, width_, 1);
    if constexpr (std::same_as<Stored, uint8_t>) simd::convert(row, to, width_, divisor_);
  }
}

void HostRows::read(int64_t first, int64_t count, float* to, int64_t stride) const {
  switch (stored_dtype()) {
    case at::kFloat: return read_as<float>(first, count, to, stride);
    case at::kByte: return read_as<uint8_t>(first, count, to, stride);
    case at::kInt: return read_as<int32_t>(first, count, to, stride);
    default: return read_as<int64_t>(first, count, to, stride);
  }
}

int64_t HostRows::integer(int64_t sample, int64_t column) const {
  const char* row = address(sample);
  if (stored_dtype() == at::kLong) return reinterpret_cast<const int64_t*>(row)[column];
  if (stored_dtype() == at::kInt) return reinterpret_cast<const int32_t*>(row)[column];
  return reinterpret_cast<const uint8_t*>(row)[column];
}

void HostRows::prefetch(int64_t sample) const {
  constexpr int64_t cache_line = 64;
  for (int64_t at = 0; at < std::min<int64_t>(row_bytes_, 4096); at += cache_line)
    __builtin_prefetch(address(sample) + at);
}

}  // namespace kindling::detail
