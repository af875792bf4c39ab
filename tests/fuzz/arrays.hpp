#pragma once

#include <kindling/engine/data/detail/array_file.hpp>

#include "harness.hpp"

namespace fuzz {

/// Reads an array whole and mapped, which must agree on whether it is valid, and on its values.
template <class ReadLayout>
void read_both_ways(std::string_view bytes, ReadLayout read_layout) {
  namespace kd = kindling;
  const auto path = as_file(bytes);
  const auto load = [&](kd::Backing backing) {
    try {
      kd::detail::InputFile file(path);
      return kd::detail::load_array(file, read_layout(file, ""), backing).to(at::kDouble).nan_to_num();
    } catch (const kd::InputError&) {
      return at::Tensor();
    }
  };
  const at::Tensor whole = load(kd::Backing::memory);
  const at::Tensor mapped = load(kd::Backing::mapped);
  if (whole.defined() != mapped.defined() || (whole.defined() && !whole.equal(mapped))) {
    throw kd::Error("the mapped array differs");
  }
  if (!whole.defined()) throw kd::InputError("refused both ways");
}

}  // namespace fuzz
