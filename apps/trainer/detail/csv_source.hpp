#pragma once

#include <kindling/apps/trainer/registry.hpp>

namespace kindling::trainer::detail {

/// Adds the data type "csv", and the reader of that name.
void add_csv_source(Registry& registry);

/// Reads the key "encoding". The result is empty for auto.
std::string encoding_key(Section& section);

}  // namespace kindling::trainer::detail
