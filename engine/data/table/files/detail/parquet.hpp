#pragma once

#include <ATen/core/Tensor.h>

#include <kindling/engine/data/table/files/detail/table_reader.hpp>

// Parquet files, through Arrow. In a build without it, both functions throw.
namespace kindling::detail {

/// Its cells are the text that a CSV file would have for them, and a null is an empty cell.
std::unique_ptr<TableReader> open_parquet(const std::filesystem::path& path);

/// A column to write: numbers, or else text.
struct ParquetColumn {
  enum class Type { float32, float64, integer, boolean, text, as_in_source };

  std::string name;
  Type type;
  /// For the floating-point types: `[rows]`, on the CPU.
  at::Tensor numbers{};
  /// For the others. An empty one is a null.
  std::vector<std::string> cells{};
};

class ParquetWriter {
 public:
  virtual ~ParquetWriter() = default;
  /// Adds rows. The first call, which may have none, settles the columns.
  virtual void write(const std::vector<ParquetColumn>& columns) = 0;
  virtual void close() = 0;
};

/// A column `as_in_source` has the type of its namesake in `source` if that is a Parquet file, and is otherwise text.
std::unique_ptr<ParquetWriter> create_parquet(const std::filesystem::path& path, const std::filesystem::path& source);

}  // namespace kindling::detail
