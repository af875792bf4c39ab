// What would fail in the middle of a run, and can be known before it. Each throws an InputError.
#pragma once

#include <kindling/apps/trainer/config/recipe.hpp>
#include <kindling/apps/trainer/task/splits.hpp>

namespace kindling::trainer::detail {

/// For the weights, their gradients, the optimizer's state and a checkpoint's copy. Activations are not counted.
void require_room_to_train(const Recipe& recipe, const Model& model, const Optimizer& optimizer, at::Device device);

/// For a BatchNorm layer, if the batch size leaves some rank a batch of one sample.
void require_trainable_batches(const Recipe& recipe, const Model& model, const Loader& loader, int ranks);

/// For the metrics that divide by the target.
void require_nonzero_targets(const Recipe& recipe, const Splits& splits, Engine& trainer, Engine& evaluator);

}  // namespace kindling::trainer::detail
