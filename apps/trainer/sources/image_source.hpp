#pragma once

#include <kindling/apps/trainer/registry.hpp>

namespace kindling::trainer::detail {

/// Adds the data type "image_folder", and its reader.
void add_image_source(Registry& registry);

}  // namespace kindling::trainer::detail
