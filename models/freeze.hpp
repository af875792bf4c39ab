#pragma once

#include <string>
#include <vector>

#include <kindling/engine/base/model.hpp>

namespace kindling {

/// Stops the training of the parameters that match a pattern, and returns them. A pattern is a name in which `*`
/// matches any text, the leading dotted parts of a name, or "backbone" for all but the last layer. Throws, and changes
/// nothing, if a pattern matches nothing or nothing would be left to train.
///
/// A BatchNorm layer stays in evaluation mode for as long as its parameters are frozen, also through the model's
/// `train()`. For that, the model's module gets a child without tensors.
NamedTensors freeze(const Model& model, const std::vector<std::string>& patterns);

}  // namespace kindling
