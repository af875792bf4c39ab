#pragma once

#include <unordered_map>
#include <vector>

#include <kindling/engine/replay/detail/tape.hpp>

namespace kindling::detail {

/// Where a tape's buffers are during a replay, and for which of its calls.
class MemoryPlan {
 public:
  enum class Place {
    /// In the real storage, which outlived the step.
    survivor,
    /// At a fixed offset in one block, where other buffers are before and after it.
    workspace,
    /// In memory that is allocated for its first call and freed after its last, as in an eager step.
    allocated,
    /// The same, but its first call returns the memory.
    returned,
  };
  struct Slot {
    Tape::Buffer buffer;
    Place place = Place::workspace;
    size_t first_call = SIZE_MAX;
    size_t last_call = 0;
    size_t offset = 0;
  };

  MemoryPlan() = default;
  /// `fills_results` tells for each call whether it writes into given results.
  MemoryPlan(const Tape& tape, const std::vector<bool>& fills_results);

  [[nodiscard]] const std::vector<Slot>& slots() const noexcept { return slots_; }
  /// Null for a tensor that the step did not make.
  [[nodiscard]] const Slot* slot_of(const at::Tensor& tensor) const;
  [[nodiscard]] size_t workspace_bytes() const noexcept { return workspace_bytes_; }

 private:
  void lay_out_workspace();

  std::vector<Slot> slots_;
  std::unordered_map<const c10::StorageImpl*, size_t> indices_;
  size_t workspace_bytes_ = 0;
};

}  // namespace kindling::detail
