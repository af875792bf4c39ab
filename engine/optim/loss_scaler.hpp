#pragma once

#include <cstdint>

#include <kindling/engine/base/state_dict.hpp>

namespace kindling {

struct LossScaleOptions {
  double initial = 65536;
  double growth = 2;
  double backoff = 0.5;
  /// The scale grows after this many updates in a row without an overflow.
  int64_t growth_interval = 2000;
  /// The scale falls no lower. Otherwise one bad sample per epoch would halve it until all gradients vanish.
  double min_scale = 1;
};

/// Dynamic loss scaling, which keeps small float16 gradients from vanishing. The host never reads any of its state.
class LossScaler {
 public:
  explicit LossScaler(const LossScaleOptions& options = {});

  /// The loss times the scale.
  [[nodiscard]] at::Tensor scaled(const at::Tensor& loss);
  /// Divides the gradients by the scale, and returns a flag for `Optimizer::step_unless`: 1 if any is not finite.
  const at::Tensor& unscale(at::TensorList gradients);
  /// Lowers the scale after an overflow, and raises it after a long time without one.
  void adjust();

  /// 0-dim float32 tensors on the device.
  [[nodiscard]] const at::Tensor& scale() const noexcept { return scale_; }
  [[nodiscard]] const at::Tensor& overflowed() const noexcept { return overflowed_; }
  /// A 0-dim int64 on the device: how many of the latest updates overflowed in a row.
  [[nodiscard]] const at::Tensor& skipped() const noexcept { return skipped_; }

  [[nodiscard]] StateDict save() const;
  void load(const StateDict& state);

 private:
  void move_to(at::Device device);

  LossScaleOptions options_;
  at::Tensor scale_;
  at::Tensor good_steps_;
  at::Tensor overflowed_;
  at::Tensor skipped_;
};

}  // namespace kindling
