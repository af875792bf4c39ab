#include <kindling/engine/data/table/detail/row_store.hpp>

#include <bit>

#include <sys/mman.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/detail/mapped.hpp>

namespace kindling::detail {

namespace {

// One call costs less than a fault for each page. Huge pages cost more in a virtual machine.
#ifdef MAP_POPULATE
constexpr int map_at_once = MAP_POPULATE;
#else
constexpr int map_at_once = 0;
#endif

}  // namespace

// A block has 1 to 2 MiB.
RowStore::RowStore(size_t width) : width_(width), shift_(std::bit_width((size_t{1} << 17) / width)) {}

double* RowStore::add() {
  if (size_ == blocks_.size() * block_rows()) blocks_.push_back(new_block());
  return (*this)[size_++];
}

std::shared_ptr<double> RowStore::new_block() {
  const auto values = static_cast<int64_t>(block_rows() * width_);
  const size_t bytes = values * sizeof(double);
  if (!spare_.defined() && backing_among_several(static_cast<int64_t>(bytes * blocks() / 2)) == Backing::memory) {
    void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | map_at_once, -1, 0);
    if (block == MAP_FAILED)
      throw InputError("there is not enough memory for more than ", with_commas(static_cast<int64_t>(size_)), " rows");
    return {static_cast<double*>(block), [bytes](double* start) { munmap(start, bytes); }};
  }
  // A file is gone once all its blocks are released. One for each block would be more mappings than a process may have.
  constexpr int64_t blocks_per_file = 64;
  if (!spare_.defined() || spare_.size(0) == 0)
    spare_ = allocate({blocks_per_file, values}, at::kDouble, Backing::mapped);
  const auto block = std::make_shared<at::Tensor>(spare_[0]);
  spare_ = spare_.slice(0, 1);
  return {block, block->data_ptr<double>()};
}

}  // namespace kindling::detail
