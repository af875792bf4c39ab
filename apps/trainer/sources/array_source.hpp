#pragma once

#include <kindling/apps/trainer/registry.hpp>

namespace kindling::trainer::detail {

/// The data types "npy" and "safetensors", and the reader of inputs that have names.
void add_array_sources(Registry& registry);

/// Reads the key "classes", and gives the factory's data that many.
DataFactory with_classes_key(Section& section, DataFactory factory);

}  // namespace kindling::trainer::detail
