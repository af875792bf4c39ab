#pragma once

#include <kindling/apps/trainer/registry.hpp>

namespace kindling::trainer::detail {

/// Adds the data types "csv" and "parquet", and the reader that both use.
void add_table_sources(Registry& registry);

// The keys that tables share with text.

/// Empty for auto.
std::string encoding_key(Section& section);
std::vector<std::string> columns_key(Section& section);
bool quotes_key(Section& section);
LabelCase label_case_key(Section& section);

/// A table that is parsed once, and parted into folds.
struct FoldedTable {
  /// The fold is the test data, and that share of the rows that it may train on is the validation data.
  std::function<Data(int64_t fold, double validation)> load;
  /// For each of the file's rows: its fold, or 0 if it is never held out.
  std::vector<int32_t> folds_of_rows;
};

/// Nothing unless the factory is that of the type csv or parquet.
std::optional<FoldedTable> folded_table(const DataFactory& factory, const DataRequest& request, int64_t count);

}  // namespace kindling::trainer::detail
