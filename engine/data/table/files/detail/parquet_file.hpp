#pragma once

#include <filesystem>
#include <memory>

namespace arrow {
template <class T>
class Result;
}
namespace parquet::arrow {
class FileReader;
}

namespace kindling::detail {

/// Opens a file to be read in batches. The reader and the writer of predictions both see the types that this gives.
arrow::Result<std::unique_ptr<parquet::arrow::FileReader>> open_with_arrow(const std::filesystem::path& path);

}  // namespace kindling::detail
