#pragma once

#include <optional>
#include <vector>

#include <kindling/engine/base/detail/assumptions.hpp>
#include <kindling/engine/engine.hpp>

// What a recording has to watch. `model` is the step's, which the engine may not track.
namespace kindling::detail {

/// The tensors of the engine's optimizers and modules and of the model, each once.
[[nodiscard]] std::vector<at::Tensor> weights_of_step(const Engine& engine, const std::optional<Model>& model);

/// Which weights train or have hooks, where they are, the modules' modes, the stock layers' options, and which metrics
/// and other parts the engine has.
[[nodiscard]] Assumptions assumptions_of_step(const Engine& engine, const std::optional<Model>& model);

}  // namespace kindling::detail
