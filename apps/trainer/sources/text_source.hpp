#pragma once

#include <kindling/apps/trainer/registry.hpp>

namespace kindling::trainer::detail {

/// The data type "text", and its reader.
void add_text_source(Registry& registry);

}  // namespace kindling::trainer::detail
