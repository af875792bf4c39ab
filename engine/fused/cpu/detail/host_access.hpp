#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <kindling/engine/fused/detail/trained_parameters.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>
#include <kindling/engine/kernels/simd/detail/arrays.hpp>
#include <kindling/engine/kernels/simd/detail/tiles.hpp>

namespace kindling::detail {

/// One field of a batch, read where it lies. A loader's batch is never gathered.
class HostRows {
 public:
  /// Nothing unless the field is a tensor on the CPU with a row per sample.
  static std::optional<HostRows> of(const Batch& batch, std::string_view name);

  /// The dtype that the batch delivers, and the one in memory.
  [[nodiscard]] at::ScalarType dtype() const noexcept { return dtype_; }
  [[nodiscard]] at::ScalarType stored_dtype() const noexcept { return values_.scalar_type(); }
  [[nodiscard]] at::IntArrayRef sample_shape() const { return values_.sizes().slice(1); }
  /// Values per sample.
  [[nodiscard]] int64_t width() const noexcept { return width_; }

  /// Writes `count` samples as rows that are `stride` apart.
  void read(int64_t first, int64_t count, float* to, int64_t stride) const;
  [[nodiscard]] int64_t integer(int64_t sample, int64_t column = 0) const;
  void prefetch(int64_t sample) const;

 private:
  template <class Stored>
  void read_as(int64_t first, int64_t count, float* to, int64_t stride) const;
  [[nodiscard]] const char* address(int64_t sample) const {
    return data_ + (order_ != nullptr ? order_[sample] : sample) * row_bytes_;
  }

  at::Tensor values_;
  at::ScalarType dtype_ = at::kFloat;
  const char* data_ = nullptr;
  const int64_t* order_ = nullptr;
  int64_t width_ = 0;
  int64_t row_bytes_ = 0;
  float divisor_ = 1;
};

}  // namespace kindling::detail
