#pragma once

#include <memory>

#include <kindling/apps/trainer/input_reader.hpp>

namespace kindling::trainer {
struct Registry;
}

namespace kindling::trainer::detail {

/// Reads `.npy` and IDX files into a column like this one. Integers get its divisor, and floats are taken as they are.
std::shared_ptr<const InputReader> array_reader(const Column& training_input);

void add_array_reader(Registry& registry);

}  // namespace kindling::trainer::detail
