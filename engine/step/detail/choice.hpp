#pragma once

#include <functional>
#include <memory>
#include <optional>

#include <kindling/engine/fused/detail/recognize.hpp>
#include <kindling/engine/replay/detail/options.hpp>
#include <kindling/engine/state.hpp>

namespace kindling {
class Engine;
}  // namespace kindling

namespace kindling::detail {

class CompiledStep;

/// A step, and all that is known of it.
struct StepRequest {
  /// A user's whole step may have a ready-made one inside.
  enum class Kind { supervised, evaluation, users };

  Kind kind;
  /// The step's own code.
  std::function<Output(const Batch&)> step;
  /// Naming a path that cannot apply is an error.
  StepPath path = StepPath::automatic;
  /// Under `automatic`, the path to try instead of the fastest, such as the one that a resumed run began with.
  StepPath preferred = StepPath::automatic;
  /// Where the weights are. If that is not known, a replay is tried, and the first batch tells.
  std::optional<at::Device> device{};
  std::optional<Model> model{};
  /// Whether its model, its loss and its optimizer are all fixed.
  bool is_fixed = false;
  /// As in CaptureOptions.
  bool replays_on_cpu = true;
  bool is_exact = false;

  // Only the supervised step has these.
  /// Makes the fused step, or throws NotFused.
  std::function<std::unique_ptr<ConditionalStep>()> make_fused{};
  /// Null unless the model has compiled passes.
  std::shared_ptr<CompiledStep> compiled{};
  /// The step without its backward pass and update. A fused step on a device is checked against it.
  std::function<Output(const Batch&)> forward{};
  /// The samples of a batch on one rank, by which a fused step on a device may or may not pay off.
  int64_t samples = 0;
  bool syncs_batch_norm = false;
};

struct StepChoice {
  /// The path, and why no faster one is taken.
  StepReport report{};
  /// Null unless the path is `fused`.
  std::unique_ptr<ConditionalStep> fused{};
  ReplayOptions replay{};
  /// Whether the step is inside a CapturedStep, which is recorded as a whole and reports for it.
  bool is_wrapped = false;
};

/// Decides how a step runs, from shapes and never from timing.
[[nodiscard]] StepChoice choose_step(const Engine& engine, const StepRequest& request);

/// Whether the supervised step of such a model is likely to be replayed, for what must be settled before it is made.
[[nodiscard]] bool expects_replay(const Model& model, at::Device device, StepPath path);

}  // namespace kindling::detail
