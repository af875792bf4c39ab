#pragma once

#include <vector>

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

namespace kindling::detail {

struct EngineParts;

/// The tensors that a run's first step has changed, and that its saved state may lack: parameters, the statistics of
/// BatchNorm, and if an optimizer's model is not tracked, whatever else the forward pass changes in place.
class StepWrites {
 public:
  /// Has the first step watched even if every optimizer's model is tracked.
  void always_watch() noexcept { always_watches_ = true; }
  /// Takes the first step.
  void watch(const EngineParts& parts, c10::function_ref<void()> step);
  /// Throws if saving the run would leave one of them out.
  void require_saved(const EngineParts& parts) const;

 private:
  bool always_watches_ = false;
  /// Emptied once they are known to be saved.
  mutable std::vector<at::Tensor> doubtful_;
};

}  // namespace kindling::detail
