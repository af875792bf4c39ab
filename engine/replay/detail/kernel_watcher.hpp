#pragma once

#include <exception>
#include <vector>

#include <kindling/engine/device/detail/op_watcher.hpp>
#include <kindling/engine/replay/detail/operator_facts.hpp>

namespace kindling::detail {

/// One call of an operator, with all that decides its result.
struct KernelCall {
  const OperatorFacts* op;
  std::vector<c10::IValue> arguments;
  /// The tensors that it returned, in order. One that it left out, or that is one of its arguments, may be undefined.
  std::vector<at::Tensor> results{};
  bool has_grad_mode = false;
  bool has_own_kernels = false;
  std::optional<at::ScalarType> autocast{};
};

/// Sees the operators that do a step's work: not the composite ones above them, and not those that their kernels call.
class KernelWatcher : public OpWatcher {
 public:
  /// Runs `work`, and then throws what the two functions below have thrown, since LibTorch would swallow it.
  void watch(const std::function<void()>& work);

 protected:
  KernelWatcher() : OpWatcher(/*sees_custom_operators=*/true) {}

  virtual void kernel_started(const KernelCall& call) = 0;
  /// A factory or autocast may have made the results through other calls, which then have ended before this one.
  virtual void kernel_ended(KernelCall call) = 0;

  /// The operator that the step's own code has called.
  [[nodiscard]] const std::string& outermost_name() const noexcept { return outermost_name_; }

 private:
  /// Which of the operators that an operator calls are seen.
  enum class Inside { all, above_autograd, saved_copies, none };
  struct Frame {
    Inside inside;
    std::optional<KernelCall> call{};
  };

  void op_started(const at::RecordFunction& op, int depth) final;
  void op_ended(const at::RecordFunction& op, int depth) final;
  [[nodiscard]] bool is_seen(const at::RecordFunction& op) const;

  std::vector<Frame> frames_;
  std::string outermost_name_;
  std::exception_ptr error_;
};

}  // namespace kindling::detail
