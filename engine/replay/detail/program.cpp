#include <kindling/engine/replay/detail/program.hpp>

#include <algorithm>
#include <cstring>

#include <ATen/autocast_mode.h>
#include <ATen/record_function.h>
#include <c10/core/CPUAllocator.h>
#include <c10/util/ScopeExit.h>

#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>
#include <kindling/engine/kernels/cpu/detail/table.hpp>

namespace kindling::detail {
namespace {

using Place = MemoryPlan::Place;

bool can_use_out_overload(const KernelCall& call) {
  bool is_plain = call.op->out_overload && !call.autocast;
  for_each_tensor(call.arguments, [&](const at::Tensor& each) {
    is_plain = is_plain && !each._is_zerotensor() && !each.is_conj() && !each.is_neg();
  });
  return is_plain &&
         std::ranges::all_of(call.results, [](const at::Tensor& each) { return each.defined() && each.numel() > 0; });
}

// It spares the call its way through the dispatcher, on which it would meet the same kernel.
kernels::Kernel own_kernel_for(const KernelCall& call) {
  if (!call.has_own_kernels || call.autocast) return {};
  kernels::Call recorded(call.arguments, call.results);
  return kernels::kernel_for(call.op->name, recorded);
}

void point_at(const c10::Storage& stand_in, void* memory) {
  stand_in.set_data_ptr_noswap(c10::DataPtr(memory, at::kCPU));
}

void call_with_autocast(const c10::OperatorHandle& handle, at::ScalarType dtype, std::vector<c10::IValue>& stack) {
  const auto restore = c10::make_scope_exit([old_dtype = at::autocast::get_autocast_dtype(at::kCPU)] {
    at::autocast::set_autocast_enabled(at::kCPU, false);
    at::autocast::set_autocast_dtype(at::kCPU, old_dtype);
    at::autocast::clear_cache();
  });
  at::autocast::set_autocast_enabled(at::kCPU, true);
  at::autocast::set_autocast_dtype(at::kCPU, dtype);
  handle.callBoxed(stack);
}

}  // namespace

Program::Program(Tape tape) : tape_(std::move(tape)) {
  std::vector<std::optional<ElementwiseCall>> elementwise;
  std::vector<kernels::Kernel> own_kernels;
  std::vector<bool> fills_results;
  for (const KernelCall& call : tape_.calls) {
    elementwise.push_back(ElementwiseCall::of(call));
    own_kernels.push_back(own_kernel_for(call));
    fills_results.push_back(elementwise.back() || own_kernels.back() || can_use_out_overload(call));
  }
  plan_ = MemoryPlan(tape_, fills_results);

  std::vector<size_t> instruction_of_call;
  size_t pauses = 0;
  const auto next_pause = [&] { return pauses < tape_.pauses.size() ? tape_.pauses[pauses] : SIZE_MAX; };
  const auto add_interludes_before = [&](size_t call) {
    for (; next_pause() == call; ++pauses)
      instructions_.push_back({std::bind_front(&RecordedInterlude::replay, &tape_.trace.interludes[pauses])});
  };
  for (size_t index = 0; index < tape_.calls.size(); index = instruction_of_call.size()) {
    add_interludes_before(index);
    std::vector<ElementwiseCall> chain;
    for (size_t next = index; next < std::min(elementwise.size(), next_pause()); ++next) {
      const std::optional<ElementwiseCall>& own = elementwise[next];
      if (!own || !can_join(chain, *own)) break;
      chain.push_back(*own);
    }
    instruction_of_call.resize(index + std::max<size_t>(chain.size(), 1), instructions_.size());
    if (!chain.empty()) {
      instructions_.push_back({elementwise_chain(std::move(chain))});
    } else {
      const KernelCall& call = tape_.calls[index];
      instructions_.push_back({own_kernels[index] ? own_kernels[index] : libtorch_kernel(call, fills_results[index]),
                               call.has_own_kernels});
    }
  }
  add_interludes_before(tape_.calls.size());
  schedule_memory(instruction_of_call);
}

void Program::schedule_memory(const std::vector<size_t>& instruction_of_call) {
  for (const MemoryPlan::Slot& slot : plan_.slots()) {
    c10::StorageImpl* storage = slot.buffer.stand_in.unsafeGetStorageImpl();
    if (slot.first_call == SIZE_MAX) continue;
    if (slot.place == Place::survivor) point_at(slot.buffer.stand_in, slot.buffer.survivor.mutable_data());
    if (slot.place == Place::allocated)
      instructions_[instruction_of_call[slot.first_call]].allocated_before.push_back(storage);
    if (slot.place == Place::allocated || slot.place == Place::returned)
      instructions_[instruction_of_call[slot.last_call]].freed_after.push_back(storage);
  }
}

// A chain works block by block, so memory that one call writes and another uses must be the same element for both.
bool Program::can_join(const std::vector<ElementwiseCall>& chain, const ElementwiseCall& next) const {
  constexpr size_t max_calls = 16;
  if (chain.empty()) return true;
  const int64_t elements = next.result.numel();
  if (chain.size() == max_calls || chain.front().result.numel() != elements) return false;
  const auto place_of = [&](const at::Tensor& tensor) -> std::pair<const void*, int64_t> {
    const MemoryPlan::Slot* slot = plan_.slot_of(tensor);
    if (slot == nullptr || slot->place != Place::workspace)
      return {tensor.storage().unsafeGetStorageImpl(), tensor.storage_offset()};
    return {nullptr, static_cast<int64_t>(slot->offset / sizeof(float)) + tensor.storage_offset()};
  };
  const auto clash = [&](const at::Tensor& written, const ElementwiseCall::Operand& used) {
    if (!used.tensor.defined()) return false;
    const auto [written_block, written_first] = place_of(written);
    const auto [used_block, used_first] = place_of(used.tensor);
    if (written_block != used_block || (used.is_array && written_first == used_first)) return false;
    return used_first < written_first + elements && written_first < used_first + (used.is_array ? elements : 1);
  };
  return std::ranges::none_of(chain, [&](const ElementwiseCall& earlier) {
    return clash(earlier.result, next.a) || clash(earlier.result, next.b) || clash(next.result, earlier.a) ||
           clash(next.result, earlier.b) || clash(next.result, {earlier.result, true});
  });
}

std::function<void()> Program::libtorch_kernel(const KernelCall& call, bool fills_results) {
  std::vector<c10::IValue> arguments = call.arguments;
  if (fills_results) arguments.insert(arguments.end(), call.results.begin(), call.results.end());
  const c10::OperatorHandle handle = fills_results ? call.op->out_overload.value() : call.op->handle;
  const bool takes_results = !fills_results && std::ranges::any_of(call.results, &at::Tensor::defined);
  return [this, &call, handle, arguments = std::move(arguments), takes_results] {
    at::GradMode::set_enabled(call.has_grad_mode);
    stack_.assign(arguments.begin(), arguments.end());
    call.autocast ? call_with_autocast(handle, *call.autocast, stack_) : handle.callBoxed(stack_);
    if (takes_results) {
      const std::vector<at::Tensor> results = tensors_in(stack_);
      for (size_t index = 0; index < results.size(); ++index) {
        if (call.results.at(index).defined()) take_result(call.results[index], results[index]);
      }
    }
    stack_.clear();
  };
}

void Program::take_result(const at::Tensor& stand_in, const at::Tensor& result) const {
  TORCH_CHECK(
      result.defined() && result.sizes() == stand_in.sizes() && result.storage_offset() == stand_in.storage_offset(),
      "in a replay, an operator gave a result of another shape than ", stand_in.sizes());
  const c10::Storage& to = stand_in.storage();
  const c10::Storage& from = result.storage();
  if (to.data() == nullptr) {
    // The step may have resized it, or else its memory can be taken over.
    if (from.nbytes() >= to.nbytes() && from.use_count() == 1)
      return to.set_data_ptr_noswap(from.set_data_ptr({nullptr, at::kCPU}));
    to.set_data_ptr_noswap(c10::GetCPUAllocator()->allocate(to.nbytes()));
  }
  if (const size_t bytes = std::min(from.nbytes(), to.nbytes())) std::memcpy(to.mutable_data(), from.data(), bytes);
}

void Program::run(void* workspace) {
  if (std::exchange(workspace_, workspace) != workspace) {
    for (const MemoryPlan::Slot& slot : plan_.slots()) {
      if (slot.place == Place::workspace) point_at(slot.buffer.stand_in, static_cast<char*>(workspace) + slot.offset);
    }
  }
  const at::AutoGradMode restores_grad_mode(false);
  const at::AutoDispatchBelowADInplaceOrView without_autograd;
  const c10::impl::ExcludeDispatchKeyGuard without_autocast(c10::DispatchKey::AutocastCPU);
  const OwnKernels restores_own_kernels(false);
  for (const Instruction& instruction : instructions_) {
    OwnKernels::turn(instruction.has_own_kernels);
    for (c10::StorageImpl* storage : instruction.allocated_before)
      storage->set_data_ptr_noswap(c10::GetCPUAllocator()->allocate(storage->nbytes()));
    instruction.kernel();
    for (c10::StorageImpl* storage : instruction.freed_after) storage->set_data_ptr_noswap({nullptr, at::kCPU});
  }
}

}  // namespace kindling::detail
