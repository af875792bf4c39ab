#pragma once

#include <cstdint>
#include <exception>
#include <optional>

#include <kindling/engine/base/batch.hpp>
#include <kindling/engine/base/output.hpp>
#include <kindling/engine/log.hpp>

namespace kindling {

/// How long to run. `epochs` and `iterations` are totals, and the first one reached ends the run. With neither, one
/// epoch.
struct Limits {
  std::optional<int64_t> epochs{};
  std::optional<int64_t> iterations{};
  /// Makes an epoch this many steps instead of one pass. The next epoch continues from the same place in the data.
  std::optional<int64_t> epoch_length{};
};

/// The ways to run a step. Saved state holds their numbers, so a new one goes last.
enum class StepPath {
  /// The fastest that applies.
  automatic,
  /// Operator by operator, with autograd.
  eager,
  /// In hand-written kernels for that kind of model, without autograd.
  fused,
  /// Recorded once and then replayed: as a CUDA graph on a GPU, and as a list of kernel calls on the CPU.
  graph,
  /// In the code that `kindling.compile` has generated for an exported model. Only the trainer takes it.
  compiled,
};

struct StepReport {
  StepPath path = StepPath::eager;
  /// Why no faster path is taken, if one was tried.
  std::string reason{};
};

/// Where a run stands. The counts start at 1 with the first epoch and the first step.
struct State {
  int64_t epoch = 0;
  int64_t iteration = 0;
  /// The iteration within this epoch.
  int64_t epoch_iteration = 0;
  /// Like the iteration, but not reset by a restart.
  int64_t global_step = 0;
  Limits limits{};
  Status status = Status::idle;
  Batch batch{};
  Output output{};
  /// What was thrown, during `exception_raised` and after a failed run.
  std::exception_ptr exception{};

  [[nodiscard]] Stamp stamp() const noexcept { return {epoch, iteration, global_step}; }
};

}  // namespace kindling
