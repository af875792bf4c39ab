#pragma once

#include <kindling/apps/trainer/registry.hpp>

namespace kindling::trainer::detail {

/// Adds the data type "csv", and the reader of that name.
void add_csv_source(Registry& registry);

}  // namespace kindling::trainer::detail
