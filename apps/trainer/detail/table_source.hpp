#pragma once

#include <kindling/apps/trainer/registry.hpp>

namespace kindling::trainer::detail {

/// Adds the data types "csv" and "parquet", and the reader that both use.
void add_table_sources(Registry& registry);

/// Reads the key "encoding". The result is empty for auto.
std::string encoding_key(Section& section);

}  // namespace kindling::trainer::detail
