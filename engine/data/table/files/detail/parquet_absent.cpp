#include <kindling/engine/data/table/files/detail/parquet.hpp>

namespace kindling::detail {
namespace {

constexpr const char* lacks_arrow =
    "this build cannot handle Parquet files; install Arrow's libparquet and build again, or use CSV";

}  // namespace

std::unique_ptr<TableReader> open_parquet(const std::filesystem::path& path) {
  throw InputError(path.string(), ": ", lacks_arrow);
}

std::unique_ptr<ParquetWriter> create_parquet(const std::filesystem::path& /*path*/,
                                              const std::filesystem::path& /*source*/) {
  throw InputError(lacks_arrow);
}

}  // namespace kindling::detail
