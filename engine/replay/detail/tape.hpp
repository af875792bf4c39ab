#pragma once

#include <set>
#include <vector>

#include <kindling/engine/replay/detail/kernel_watcher.hpp>
#include <kindling/engine/replay/detail/op_trace.hpp>

namespace kindling::detail {

/// The kernel calls of one step on the CPU.
///
/// Its tensors are stand-ins, with the shapes and strides of the step's. Where the step made a tensor, the stand-in's
/// storage has no memory yet, so a tape does not keep the step's temporaries alive.
struct Tape {
  /// A storage that the step made.
  struct Buffer {
    c10::Storage stand_in;
    /// The real one if it outlived the step, as an output or a gradient does. A replay must then write to that.
    c10::Storage survivor{};
  };

  std::vector<KernelCall> calls;
  /// For each of the trace's interludes, the number of calls before it.
  std::vector<size_t> pauses;
  std::vector<Buffer> buffers;
  /// A hash of each state from which a generator drew.
  std::set<size_t> random_states;
  OpTrace trace;

  /// Runs `work`.
  [[nodiscard]] static Tape of(const std::function<void()>& work);
};

}  // namespace kindling::detail
