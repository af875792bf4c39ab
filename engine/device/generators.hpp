#pragma once

#include <kindling/engine/base/state_dict.hpp>

namespace kindling {

/// The state of LibTorch's default random generators: the CPU's, and that of each accelerator in use.
[[nodiscard]] StateDict save_generators();

/// Sets the default generators of those saved devices that are present.
void load_generators(const StateDict& state);

}  // namespace kindling
