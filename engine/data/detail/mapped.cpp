#include <kindling/engine/data/detail/mapped.hpp>

#include <algorithm>
#include <cerrno>
#include <fstream>

#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/util/accumulate.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/detail/large_vector.hpp>
#include <kindling/engine/device/host.hpp>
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

// The machine's without its swap, or a container's share of it. The page cache lies within it too.
int64_t physical_memory() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const char* file : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t limit = 0; std::ifstream(file) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

int64_t memory_limit() { return std::min(physical_memory(), usable_memory()); }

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
  // Rows are read at random, which huge pages make faster, unless each has to come from the disk again.
  if (bytes < physical_memory() / 4) prefer_huge_pages(start, bytes);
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
  if (maps && bytes > 0) return map_scratch(shape, dtype, bytes);
  at::Tensor tensor = at::empty(shape, dtype);
  if (bytes > piece_bytes) prefer_huge_pages(tensor.data_ptr(), bytes);
  return tensor;
}

Backing backing_among_several(int64_t bytes) {
  return bytes > piece_bytes && bytes > memory_limit() / 16 ? Backing::mapped : Backing::memory;
}

at::Tensor allocate_row_numbers(int64_t rows) { return allocate({rows}, at::kLong, backing_among_several(8 * rows)); }

// The tensor that owns the memory lies at its start.
void* allocate_large(size_t bytes) {
  const auto size = static_cast<int64_t>(bytes + alignof(std::max_align_t));
  const at::Tensor owner = allocate({size}, at::kByte, backing_among_several(size));
  new (owner.data_ptr()) at::Tensor(owner);
  return owner.data_ptr<uint8_t>() + alignof(std::max_align_t);
}

void release_large(void* memory) noexcept {
  void* const start = static_cast<uint8_t*>(memory) - alignof(std::max_align_t);
  const at::Tensor owner = std::move(*static_cast<at::Tensor*>(start));
}

bool is_mapped(const at::Tensor& tensor) {
  return tensor.has_storage() && tensor.storage().data_ptr().get_deleter() == &unmap;
}

int64_t rows_per_piece(const Column& column) {
  const std::vector<int64_t> shape = column.shape();
  return std::max<int64_t>(1,
                           (1 << 20) / std::max<int64_t>(1, c10::multiply_integers(at::IntArrayRef(shape).slice(1))));
}

at::Tensor piece_of(const Column& column, int64_t first, int64_t count) {
  const int64_t end = std::min(column.rows(), first + count);
  if (!column.ragged && !column.subset.defined()) return column.values.slice(0, first, end);
  return column.gather(at::arange(first, end, column.values.options().dtype(at::kLong)));
}

void for_each_piece(const Column& column, const std::function<void(const at::Tensor&, int64_t)>& take) {
  const int64_t step = rows_per_piece(column);
  for (int64_t first = 0; first < column.rows(); first += step) take(piece_of(column, first, step), first);
}

void GrowingRows::reserve(int64_t rows, const at::Tensor& like, Backing backing) {
  std::vector<int64_t> shape = like.sizes().vec();
  shape.front() = rows;
  if (backing == Backing::automatic) backing = backing_among_several(checked_bytes(shape, like.scalar_type()));
  const at::Tensor larger = like.is_cpu() ? allocate(shape, like.scalar_type(), backing) : like.new_empty(shape);
  if (size_ > 0) larger.narrow(0, 0, size_).copy_(this->rows());
  room_ = larger;
}

void GrowingRows::add(const at::Tensor& rows) {
  const int64_t needed = size_ + rows.size(0);
  if (!room_.defined() || needed > room_.size(0)) reserve(std::max(needed, 2 * size_), rows, Backing::automatic);
  room_.slice(0, std::exchange(size_, needed), needed).copy_(rows);
}

at::Tensor changed_in_pieces(const Column& column,
                             const std::function<at::Tensor(const at::Tensor&, int64_t)>& change) {
  const int64_t step = rows_per_piece(column);
  at::Tensor start = change(piece_of(column, 0, step), 0);
  if (column.rows() <= step) return start;
  GrowingRows all;
  all.reserve(column.rows(), start, Backing::automatic);
  all.add(start);
  for (int64_t first = step; first < column.rows(); first += step)
    all.add(change(piece_of(column, first, step), first));
  return all.rows();
}

}  // namespace kindling::detail
