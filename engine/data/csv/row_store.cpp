#include <kindling/engine/data/csv/row_store.hpp>

#include <bit>

#include <sys/mman.h>

#include <kindling/engine/detail/names.hpp>
#include <kindling/engine/error.hpp>

namespace kindling::detail {

// A block has 8 to 16 MiB.
RowStore::RowStore(size_t width) : width_(width), shift_(std::bit_width((size_t{1} << 20) / width)) {}

double* RowStore::add() {
  if (size_ == blocks_.size() * block_rows()) {
    const size_t bytes = block_rows() * width_ * sizeof(double);
    void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
      throw InputError("there is not enough memory for more than ", with_commas(static_cast<int64_t>(size_)), " rows");
#ifdef MADV_HUGEPAGE
    if (size_ > 0) madvise(block, bytes, MADV_HUGEPAGE);
#endif
    blocks_.emplace_back(static_cast<double*>(block), Unmap{bytes});
  }
  return (*this)[size_++];
}

void RowStore::Unmap::operator()(double* block) const noexcept { munmap(block, bytes); }

}  // namespace kindling::detail
