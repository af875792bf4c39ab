#include <kindling/engine/data/table/detail/row_store.hpp>

#include <bit>

#include <sys/mman.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>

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
  if (size_ == blocks_.size() * block_rows()) {
    const size_t bytes = block_rows() * width_ * sizeof(double);
    void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | map_at_once, -1, 0);
    if (block == MAP_FAILED)
      throw InputError("there is not enough memory for more than ", with_commas(static_cast<int64_t>(size_)), " rows");
    blocks_.emplace_back(static_cast<double*>(block), Unmap{bytes});
  }
  return (*this)[size_++];
}

void RowStore::Unmap::operator()(double* block) const noexcept { munmap(block, bytes); }

}  // namespace kindling::detail
