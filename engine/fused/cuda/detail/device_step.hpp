#pragma once

#include <string>
#include <vector>

#include <kindling/engine/fused/cuda/detail/device_field.hpp>
#include <kindling/engine/fused/cuda/detail/launcher.hpp>
#include <kindling/engine/fused/detail/recognize.hpp>
#include <kindling/engine/fused/detail/trained_parameters.hpp>

namespace kindling::detail::cuda {

/// A fused step whose kernels run on a device. It never waits for them, and can be replayed.
class DeviceStep : public FusedStep {
 public:
  struct Trial {
    Output output;
    /// For each of `parameters()`. A table's is sparse.
    std::vector<at::Tensor> gradients;
  };

  /// Whether the step would take that batch.
  [[nodiscard]] virtual bool takes(const Batch& batch) const = 0;
  /// Runs the step's kernels on a batch that it takes, and changes nothing but the device's generator.
  [[nodiscard]] virtual Trial try_out(const Batch& batch) = 0;
  /// As `pays_off`, for batches of that size.
  [[nodiscard]] virtual bool pays_off_at(int64_t samples) const = 0;

  [[nodiscard]] const TrainedParameters& parameters() const noexcept { return parameters_; }
  /// Throws if a kernel that has ended found a label or an id out of range. Such a sample has trained nothing.
  void throw_if_faulty() const;
  /// Waits for the kernels that have been launched.
  void wait() const;

 protected:
  /// `fault_message` is for `throw_if_faulty`.
  DeviceStep(std::vector<at::Tensor> parameters, Update& update, std::string fault_message);

  /// What a step's kernels know of the optimizer.
  struct Rules {
    /// The kernel that works out the rules, with no loss filled in yet.
    Prepare prepare;
    /// For each of `parameters()`.
    std::vector<Trained> trained;
  };
  /// Without `updates`, the kernels leave the parameters and the optimizer as they are.
  [[nodiscard]] Rules rules(bool updates);

  [[nodiscard]] Update& update() const noexcept { return update_; }
  [[nodiscard]] int max_shared_floats() const noexcept { return max_shared_floats_; }
  [[nodiscard]] int* fault() const { return fault_.data_ptr<int>(); }
  /// Memory on the device. A graph keeps what is allocated during its capture.
  [[nodiscard]] at::Tensor allocate(at::IntArrayRef shape, at::ScalarType dtype = at::kFloat) const;
  void launch(const Kernel& kernel, const Grid& grid) const { launcher()->launch(parameters_.device(), kernel, grid); }

 private:
  TrainedParameters parameters_;
  Update& update_;
  int max_shared_floats_;
  /// One int in pinned memory, which kernels write and the host reads with no copy.
  at::Tensor fault_;
  std::string fault_message_;
  std::vector<RuleSource> sources_;
  /// On the device: a copy of `sources_`, an UpdateRule for each, and the Scales.
  at::Tensor sources_on_device_;
  at::Tensor rules_;
  at::Tensor scales_;
};

/// Null unless the step is one for a device.
inline DeviceStep* device_step_in(const ConditionalStep& step) { return dynamic_cast<DeviceStep*>(&step.inner()); }

/// Whether a kernel can load the rows of that contiguous matrix four floats at a time.
inline bool has_aligned_rows(const at::Tensor& matrix) {
  return matrix.size(1) % 4 == 0 && reinterpret_cast<uintptr_t>(matrix.const_data_ptr()) % sizeof(Four) == 0;
}

}  // namespace kindling::detail::cuda
