#pragma once

#include <functional>
#include <vector>

#include <kindling/engine/replay/detail/elementwise.hpp>
#include <kindling/engine/replay/detail/memory_plan.hpp>

namespace kindling::detail {

/// A tape that is ready to run: each call has its kernel, and each buffer its place.
class Program {
 public:
  explicit Program(Tape tape);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  [[nodiscard]] size_t workspace_bytes() const noexcept { return plan_.workspace_bytes(); }
  /// The workspace's contents need not last from one run to the next.
  void run(void* workspace);

 private:
  /// One call, a chain of elementwise ones, or an interlude.
  struct Instruction {
    std::function<void()> kernel;
    bool has_own_kernels = false;
    std::vector<c10::StorageImpl*> allocated_before{};
    std::vector<c10::StorageImpl*> freed_after{};
  };

  void schedule_memory(const std::vector<size_t>& instruction_of_call);
  [[nodiscard]] bool can_join(const std::vector<ElementwiseCall>& chain, const ElementwiseCall& next) const;
  [[nodiscard]] std::function<void()> libtorch_kernel(const KernelCall& call, bool fills_results);
  void take_result(const at::Tensor& stand_in, const at::Tensor& result) const;

  Tape tape_;
  MemoryPlan plan_;
  std::vector<Instruction> instructions_;
  void* workspace_ = nullptr;
  std::vector<c10::IValue> stack_;
};

}  // namespace kindling::detail
