#include <kindling/engine/replay/detail/memory_plan.hpp>

#include <algorithm>
#include <map>

#include <c10/core/alignment.h>

namespace kindling::detail {
namespace {

// The workspace is held even while a kernel needs memory of its own. For a larger buffer that matters, and the cost of
// an allocation does not.
constexpr size_t max_workspace_buffer_bytes = 256 << 10;

// As LibTorch aligns, since some kernels round differently at another alignment.
size_t aligned_bytes(const MemoryPlan::Slot& slot) {
  return (slot.buffer.stand_in.nbytes() + c10::gAlignment - 1) / c10::gAlignment * c10::gAlignment;
}

}  // namespace

MemoryPlan::MemoryPlan(const Tape& tape, const std::vector<bool>& fills_results) {
  for (const Tape::Buffer& buffer : tape.buffers) {
    indices_.emplace(buffer.stand_in.unsafeGetStorageImpl(), slots_.size());
    Slot& slot = slots_.emplace_back(Slot{buffer});
    if (buffer.stand_in.nbytes() > max_workspace_buffer_bytes) slot.place = Place::allocated;
    if (buffer.survivor) slot.place = Place::survivor;
  }
  for (size_t index = 0; index < tape.calls.size(); ++index) {
    const auto use = [&](const at::Tensor& tensor, bool is_returned) {
      const auto found = indices_.find(tensor.has_storage() ? tensor.storage().unsafeGetStorageImpl() : nullptr);
      if (found == indices_.end()) return;
      Slot& slot = slots_[found->second];
      slot.first_call = std::min(slot.first_call, index);
      slot.last_call = index;
      if (is_returned && slot.place != Place::survivor) slot.place = Place::returned;
    };
    for_each_tensor(tape.calls[index].arguments, [&](const at::Tensor& tensor) { use(tensor, false); });
    for (const at::Tensor& result : tape.calls[index].results) use(result, !fills_results[index]);
  }
  lay_out_workspace();
}

const MemoryPlan::Slot* MemoryPlan::slot_of(const at::Tensor& tensor) const {
  const auto found = indices_.find(tensor.has_storage() ? tensor.storage().unsafeGetStorageImpl() : nullptr);
  return found != indices_.end() ? &slots_[found->second] : nullptr;
}

// Each buffer takes the first gap that is wide enough when its first call comes.
void MemoryPlan::lay_out_workspace() {
  std::vector<Slot*> waiting;
  for (Slot& slot : slots_) {
    if (slot.place == Place::workspace && slot.first_call != SIZE_MAX && aligned_bytes(slot) > 0)
      waiting.push_back(&slot);
  }
  std::ranges::stable_sort(waiting, {}, &Slot::first_call);
  std::map<size_t, const Slot*> live_by_offset;
  for (Slot* slot : waiting) {
    std::erase_if(live_by_offset, [&](const auto& each) { return each.second->last_call < slot->first_call; });
    for (const auto& [offset, other] : live_by_offset) {
      if (slot->offset + aligned_bytes(*slot) <= offset) break;
      slot->offset = offset + aligned_bytes(*other);
    }
    live_by_offset.emplace(slot->offset, slot);
    workspace_bytes_ = std::max(workspace_bytes_, slot->offset + aligned_bytes(*slot));
  }
}

}  // namespace kindling::detail
