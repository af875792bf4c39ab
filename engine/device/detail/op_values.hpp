#pragma once

#include <span>
#include <vector>

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

// Walks over an operator's arguments or results, and into their lists.
namespace kindling::detail {

using OpValues = std::span<const c10::IValue>;

/// Calls `visit` for each value that is no list.
template <class Visit>
void for_each_leaf(OpValues values, const Visit& visit) {
  for (const c10::IValue& value : values) {
    if (value.isList()) {
      for_each_leaf(value.toListRef(), visit);
    } else {
      visit(value);
    }
  }
}

/// Calls `visit` for each defined tensor.
template <class Visit>
void for_each_tensor(OpValues values, const Visit& visit) {
  for_each_leaf(values, [&](const c10::IValue& leaf) {
    if (leaf.isTensor() && leaf.toTensor().defined()) visit(leaf.toTensor());
  });
}

/// All the tensors, among which an undefined one keeps its place.
[[nodiscard]] inline std::vector<at::Tensor> tensors_in(OpValues values) {
  std::vector<at::Tensor> tensors;
  for_each_leaf(values, [&](const c10::IValue& leaf) {
    if (leaf.isTensor()) tensors.push_back(leaf.toTensor());
  });
  return tensors;
}

}  // namespace kindling::detail
