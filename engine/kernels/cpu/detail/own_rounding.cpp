#include <kindling/engine/kernels/cpu/detail/own_rounding.hpp>

#include <algorithm>

#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>

namespace kindling::detail {
namespace {

// Lets LibTorch's kernel run, and then overwrites its result.
class ResultOverwriter final : public KernelWatcher {
  void kernel_started(const KernelCall& call) override {
    if (!call.op->writes_arguments) return;
    const auto elementwise = ElementwiseCall::of(call);
    if (!elementwise || elementwise->is_exact) return;
    const float* values = floats_of(elementwise->result);
    old_values_.assign(values, values + elementwise->result.numel());
  }

  void kernel_ended(KernelCall call) override {
    if (const auto kernel = inexact_kernel(call)) return kernel();
    const auto elementwise = ElementwiseCall::of(call);
    if (!elementwise || elementwise->is_exact) return;
    if (call.op->writes_arguments) std::ranges::copy(old_values_, floats_of(elementwise->result));
    elementwise_chain({*elementwise})();
  }

  /// Of the tensor that an operator is changing in place.
  std::vector<float> old_values_;
};

}  // namespace

void with_own_kernels(const std::function<void()>& work) { ResultOverwriter().watch(work); }

}  // namespace kindling::detail
