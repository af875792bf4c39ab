#pragma once

#include <kindling/engine/data/table/detail/fit_table.hpp>

namespace kindling::detail {

/// Applies `data.encoding`, and gives `data` its three parts. Each row goes straight into its part's tensors, so the
/// peak of memory is low if `after_block` releases the parsed rows. It is called from several threads.
void encode_table(const ParsedTable& table, const RowParts& parts, const std::vector<ColumnSource>& sources,
                  bool raw_targets, TableData& data, const std::function<void(size_t block)>& after_block = {});

}  // namespace kindling::detail
