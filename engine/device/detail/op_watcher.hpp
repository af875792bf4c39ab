#pragma once

#include <cstdint>

#include <c10/util/ArrayRef.h>
#include <c10/util/FunctionRef.h>

namespace at {
class Tensor;
struct RecordFunction;
}  // namespace at
namespace c10 {
struct IValue;
}

namespace kindling::detail {

/// An operator's own arguments and results. For a call from TorchScript, `op.inputs()` and `op.outputs()` begin with
/// whatever else is on the interpreter's stack. An operator that has thrown has no results.
[[nodiscard]] c10::ArrayRef<const c10::IValue> arguments_of(const at::RecordFunction& op);
[[nodiscard]] c10::ArrayRef<c10::IValue> results_of(const at::RecordFunction& op);

/// Sees every LibTorch operator that this thread calls while it lives, with those of the backward passes that it
/// starts. Calls come one at a time, and must not throw. Watchers are scopes: they end in the reverse order of their
/// beginning.
class OpWatcher {
 public:
  OpWatcher(const OpWatcher&) = delete;
  OpWatcher& operator=(const OpWatcher&) = delete;

  /// The newest of this thread's watchers, or null.
  static OpWatcher* innermost() noexcept;
  [[nodiscard]] OpWatcher* outer() const noexcept { return outer_; }

  /// `depth` is the number of operators that this one was called by, since the watcher began.
  virtual void op_started(const at::RecordFunction& op, int depth) = 0;
  virtual void op_ended(const at::RecordFunction& op, int depth) = 0;

  /// Tells this thread's watchers of work on the CPU's tensors that goes through no operator.
  static void announce_host_work(const char* what);
  /// Shows `work` to this thread's watchers as one operator's inside. It is for generated code, which does the same
  /// each time, and makes some tensors with no operator. `work` must pass those that it lets out to `announce_made`.
  static void run_as_operator(c10::function_ref<void()> work);
  static void announce_made(const at::Tensor& tensor);

 protected:
  /// Operators from outside the namespace `aten` are left out unless they are asked for.
  explicit OpWatcher(bool sees_custom_operators = false);
  virtual ~OpWatcher();
  virtual void host_work_announced(const char* /*what*/) {}
  virtual void made_announced(const at::Tensor& /*tensor*/) {}

 private:
  friend struct OpCallbacks;

  OpWatcher* outer_;
  bool sees_custom_operators_;
  uint64_t callback_ = 0;
  int depth_ = 0;
};

}  // namespace kindling::detail
