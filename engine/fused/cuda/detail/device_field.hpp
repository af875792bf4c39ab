#pragma once

#include <optional>
#include <string_view>

#include <kindling/engine/base/batch.hpp>
#include <kindling/engine/kernels/cuda/detail/step_kernels.hpp>

namespace kindling::detail::cuda {

/// One field of a batch, for kernels to read. A loader's batch is not gathered if they can read its data where it lies.
class DeviceField {
 public:
  /// Nothing unless the field is a tensor on that device with a row per sample.
  static std::optional<DeviceField> of(const Batch& batch, std::string_view name, at::Device device);

  /// The dtype that the batch delivers.
  [[nodiscard]] at::ScalarType dtype() const noexcept { return dtype_; }
  [[nodiscard]] at::IntArrayRef sample_shape() const { return values_.sizes().slice(1); }
  /// Values per sample.
  [[nodiscard]] int64_t width() const noexcept { return view_.width; }
  [[nodiscard]] const FieldView& view() const noexcept { return view_; }

  /// For the field "target": what the kernels are given, and the tensor that the step's output gets.
  [[nodiscard]] std::pair<Targets, at::Tensor> as_targets(const Batch& batch) const;

 private:
  at::Tensor values_;
  at::ScalarType dtype_ = at::kFloat;
  bool is_gathered_ = false;
  FieldView view_{};
};

}  // namespace kindling::detail::cuda
