#include <kindling/engine/data/detail/mapped.hpp>

#include <algorithm>
#include <cerrno>
#include <fstream>

#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/io/detail/cache_folder.hpp>
#include <kindling/engine/io/detail/input_file.hpp>

namespace kindling::detail {
namespace {

struct Mapping {
  void* start;
  size_t bytes;
};

void unmap(void* context) {
  const std::unique_ptr<Mapping> mapping(static_cast<Mapping*>(context));
  munmap(mapping->start, mapping->bytes);
}

at::Tensor tensor_in(Mapping mapping, int64_t offset, at::IntArrayRef shape, at::ScalarType dtype) {
  return at::for_blob(static_cast<char*>(mapping.start) + offset, shape)
      .context(new Mapping(mapping), unmap)
      .options(at::TensorOptions(dtype))
      .make_tensor();
}

// A mapping outlives the descriptor that it was made from.
class MappedDescriptor {
 public:
  explicit MappedDescriptor(int opened) : number(opened) {}
  MappedDescriptor(const MappedDescriptor&) = delete;
  MappedDescriptor& operator=(const MappedDescriptor&) = delete;
  ~MappedDescriptor() {
    if (number >= 0) close(number);
  }

  int number;
};

// The machine's, or a container's share of it.
int64_t memory_limit() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const char* file : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t limit = 0; std::ifstream(file) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

at::Tensor map_scratch(at::IntArrayRef shape, at::ScalarType dtype, int64_t bytes) {
  const std::filesystem::path folder = cache_folder("for data that is larger than memory");
  const auto failure = [&] {
    return InputError("cannot keep ", with_commas(bytes), " bytes of data in ", folder.string(), ": ",
                      system_error_text(), "; KINDLING_CACHE chooses another folder");
  };
  std::error_code shows_below;
  std::filesystem::create_directories(folder, shows_below);
  std::string name = folder / "mapped-XXXXXX";
  const MappedDescriptor file(mkostemp(name.data(), O_CLOEXEC));
  if (file.number < 0) throw failure();
  unlink(name.c_str());
  // Without its blocks reserved, a full disk would be a SIGBUS at some later write.
  errno = posix_fallocate(file.number, 0, bytes);
  if (errno != 0) throw failure();
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.number, 0);
  if (start == MAP_FAILED) throw failure();
  return tensor_in({start, static_cast<size_t>(bytes)}, 0, shape, dtype);
}

}  // namespace

at::Tensor map_file(const std::filesystem::path& path, int64_t offset, at::IntArrayRef shape, at::ScalarType dtype) {
  const auto bytes = static_cast<size_t>(offset + checked_bytes(shape, dtype));
  const MappedDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.number < 0) throw InputError(path.string(), ": cannot open the file: ", system_error_text());
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.number, 0);
  // A system that does not overcommit counts pages that could be written as memory in use.
  if (start == MAP_FAILED) start = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (start == MAP_FAILED) throw InputError(path.string(), ": cannot map the file: ", system_error_text());
  return tensor_in({start, bytes}, offset, shape, dtype);
}

at::Tensor allocate(at::IntArrayRef shape, at::ScalarType dtype, Backing backing) {
  const int64_t bytes = checked_bytes(shape, dtype);
  if (bytes < 0) throw InputError("data of shape ", shape, " is past the limit of ", most_tensor_bytes >> 30, " GiB");
  const bool maps = backing == Backing::mapped || (backing == Backing::automatic && bytes > memory_limit() / 4);
  return maps && bytes > 0 ? map_scratch(shape, dtype, bytes) : at::empty(shape, dtype);
}

bool is_mapped(const at::Tensor& tensor) {
  return tensor.has_storage() && tensor.storage().data_ptr().get_deleter() == &unmap;
}

void for_each_piece(const Column& column, const std::function<void(const at::Tensor&, int64_t)>& take) {
  const int64_t rows = column.rows();
  const int64_t row_bytes = static_cast<int64_t>(column.bytes()) / std::max<int64_t>(rows, 1);
  const int64_t step = std::max<int64_t>(1, piece_bytes / std::max<int64_t>(row_bytes, 1));
  for (int64_t first = 0; first < rows; first += step) {
    const int64_t end = std::min(rows, first + step);
    const bool is_whole = !column.ragged && !column.subset.defined();
    take(is_whole ? column.values.slice(0, first, end)
                  : column.gather(at::arange(first, end, column.values.options().dtype(at::kLong))),
         first);
  }
}

}  // namespace kindling::detail
