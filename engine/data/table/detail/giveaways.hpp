#pragma once

#include <kindling/engine/data/table/detail/fit_table.hpp>

namespace kindling::detail {

/// A sentence for each of these inputs that by itself tells a target almost without error, on a sample of the training
/// rows. It finds none in a table with just one input.
std::vector<std::string> find_giveaways(const ParsedTable& table, const RowParts& parts,
                                        std::span<const ColumnSource> inputs);

}  // namespace kindling::detail
