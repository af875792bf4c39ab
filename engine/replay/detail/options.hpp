#pragma once

#include <optional>

#include <kindling/engine/base/model.hpp>

namespace kindling::detail {

/// How a step is replayed, if it is.
struct ReplayOptions {
  bool on_cpu = true;
  /// Whether the step is a user's whole step, which may have a ready-made one inside.
  bool wraps_step = false;
  /// Whether the step runs none of the user's code, so that its assumptions notice any change to it.
  bool is_fixed = false;
  /// Whether a step that cannot be replayed is an error.
  bool is_required = false;
  /// Whether it gives no warning, and each step's output has memory of its own, as in an eager step.
  bool is_unnoticed = false;
  bool syncs_batch_norm = false;
  /// A model whose tensors must stay where they are, though the engine may not track it.
  std::optional<Model> model{};
};

}  // namespace kindling::detail
