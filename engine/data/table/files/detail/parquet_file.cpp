#include <kindling/engine/data/table/files/detail/parquet_file.hpp>

#include <limits>
#include <numeric>
#include <vector>

#include <arrow/array.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/result.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/exception.h>
#include <parquet/schema.h>

namespace kindling::detail {
namespace {

arrow::Result<std::unique_ptr<parquet::arrow::FileReader>> open_with_int96_as(arrow::TimeUnit::type unit,
                                                                              const std::filesystem::path& path) {
  // Without these, a whole row group would be held in memory.
  parquet::ReaderProperties in_pieces;
  in_pieces.enable_buffered_stream();
  in_pieces.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties in_batches(/*use_threads=*/false);
  in_batches.set_pre_buffer(false);
  in_batches.set_batch_size(4096);
  in_batches.set_coerce_int96_timestamp_unit(unit);
  in_batches.set_arrow_extensions_enabled(true);  // So that a UUID has its type, whoever wrote the file.

  parquet::arrow::FileReaderBuilder builder;
  ARROW_RETURN_NOT_OK(builder.OpenFile(path.string(), /*memory_map=*/false, in_pieces));
  return builder.memory_pool(arrow::system_memory_pool())->properties(in_batches)->Build();
}

std::vector<int> int96_leaves(const parquet::arrow::FileReader& file) {
  std::vector<int> leaves;
  for (const auto& field : file.manifest().schema_fields) {
    if (field.is_leaf() && file.manifest().descr->Column(field.column_index)->physical_type() == parquet::Type::INT96)
      leaves.push_back(field.column_index);
  }
  return leaves;
}

arrow::Result<bool> fit_in_nanoseconds(parquet::arrow::FileReader& in_microseconds, const std::vector<int>& leaves) {
  constexpr int64_t limit = std::numeric_limits<int64_t>::max() / 1000;
  std::vector<int> groups(in_microseconds.num_row_groups());
  std::iota(groups.begin(), groups.end(), 0);
  const auto batches = in_microseconds.GetRecordBatchReader(groups, leaves);
  ARROW_RETURN_NOT_OK(batches.status());
  for (const auto& batch : **batches) {
    ARROW_RETURN_NOT_OK(batch.status());
    for (const auto& column : (*batch)->columns()) {
      if (column->type_id() != arrow::Type::TIMESTAMP) continue;
      for (const auto time : static_cast<const arrow::TimestampArray&>(*column)) {
        if (time && (*time >= limit || *time <= -limit)) return false;
      }
    }
  }
  return true;
}

}  // namespace

// An INT96 has nanoseconds and any year. Arrow's 64 bits hold nanoseconds only from 1677 to 2262, and wrap around.
arrow::Result<std::unique_ptr<parquet::arrow::FileReader>> open_with_arrow(const std::filesystem::path& path) try {
  auto file = open_with_int96_as(arrow::TimeUnit::MICRO, path);
  ARROW_RETURN_NOT_OK(file.status());
  const std::vector<int> leaves = int96_leaves(**file);
  if (leaves.empty()) return file;
  const auto fit = fit_in_nanoseconds(**file, leaves);
  ARROW_RETURN_NOT_OK(fit.status());
  return open_with_int96_as(*fit ? arrow::TimeUnit::NANO : arrow::TimeUnit::MICRO, path);
} catch (const parquet::ParquetException& error) {
  return arrow::Status::IOError(error.what());
}

}  // namespace kindling::detail
