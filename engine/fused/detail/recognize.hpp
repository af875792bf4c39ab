#pragma once

#include <kindling/engine/base/model.hpp>
#include <kindling/engine/fused/fused_step.hpp>

namespace kindling::detail {

/// The step that the model offers, or for a Sequential of dense layers `dense_step`. Otherwise it throws NotFused.
std::unique_ptr<FusedStep> fused_step_for(const Model& model, const LossFunction& loss, Update& update);

/// Whether it is one of Kindling's own models, or a TorchScript one, with that model's forward function.
[[nodiscard]] bool is_bundled(const Model& model);

}  // namespace kindling::detail
