#pragma once

#include <string>
#include <vector>

#include <kindling/engine/base/named_tensors.hpp>

// The language in which `freeze` and an optimizer's groups choose tensors.
namespace kindling::detail {

/// The parameters of the layer that has the last one.
[[nodiscard]] NamedTensors head_of(const NamedTensors& parameters);

/// The tensors with a name that fits the pattern: a name in which `*` is any text, the leading dotted parts of one, or
/// "backbone" for all but the head of `parameters`.
[[nodiscard]] NamedTensors matching(const std::string& pattern, const NamedTensors& tensors,
                                    const NamedTensors& parameters);

/// Whether that very tensor is among them, under any name.
[[nodiscard]] bool holds_tensor(const NamedTensors& tensors, const at::Tensor& tensor);

/// The end of a message about a pattern that fits none of the tensors.
[[nodiscard]] std::string suggest_pattern(const std::string& pattern, const NamedTensors& tensors);

}  // namespace kindling::detail
