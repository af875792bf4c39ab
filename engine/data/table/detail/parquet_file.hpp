#pragma once

#include <filesystem>
#include <memory>

#include <arrow/result.h>
#include <parquet/arrow/reader.h>
#include <parquet/types.h>

namespace kindling::detail {

/// Opens a file to be read in batches. The reader and the writer of predictions both see the types that this gives.
arrow::Result<std::unique_ptr<parquet::arrow::FileReader>> open_with_arrow(const std::filesystem::path& path);

/// What the file says that a column's values mean. It is `None` for a nested column.
parquet::LogicalType::Type::type parquet_meaning(const parquet::arrow::FileReader& file, int column);

}  // namespace kindling::detail
