// What fused steps on any device know of their loss and their optimizer.
#pragma once

#include <vector>

#include <kindling/engine/fused/fused_step.hpp>
#include <kindling/engine/kernels/detail/loss_kind.hpp>
#include <kindling/engine/optim/bundled_optimizer.hpp>

namespace kindling::detail {

/// Which of the bundled losses this is. Throws NotFused for any other.
LossKind bundled_loss(const LossFunction& loss);

/// The parameters that a fused step trains, and their places in an Update's optimizer.
class TrainedParameters {
 public:
  /// Throws NotFused unless all are plain, distinct, and in the optimizer. A parameter is plain if it is contiguous
  /// float32, is not frozen, and is on the first one's device.
  TrainedParameters(std::vector<at::Tensor> parameters, const Update& update);

  [[nodiscard]] const std::vector<at::Tensor>& tensors() const noexcept { return parameters_; }
  [[nodiscard]] at::Device device() const noexcept { return device_; }
  /// Whether they are all still plain, and of their shapes. A handler may freeze or resize one, or move the model.
  [[nodiscard]] bool are_plain() const;
  /// Makes `own` that parameter's gradient. Unless the batch `is_first`, it gets what the open window holds, which may
  /// have come from autograd or a load.
  void hand_over_gradient(size_t parameter, const at::Tensor& own, bool is_first) const;
  /// Whether nothing comes between the gradient and one of our optimizers, so that the step may apply the update
  /// itself. The functions below need that.
  [[nodiscard]] bool can_update_directly() const;

  [[nodiscard]] const RuleSettings& rule_settings() const { return *rule_settings_; }
  /// Counts a step in the optimizer, and returns what applies it to each parameter.
  const std::vector<HostUpdate>& begin_update();
  /// The same on a device, where a kernel counts the step.
  [[nodiscard]] std::vector<DeviceUpdate> begin_device_update() const;

 private:
  [[nodiscard]] bool is_plain(const at::Tensor& parameter) const;

  std::vector<at::Tensor> parameters_;
  at::Device device_;
  const Update& update_;
  std::optional<RuleSettings> rule_settings_;
  std::vector<std::vector<int64_t>> shapes_;
  std::vector<size_t> places_;
  std::vector<HostUpdate> updates_;
};

}  // namespace kindling::detail
