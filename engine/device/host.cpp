#include <kindling/engine/device/host.hpp>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <memory>

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <c10/core/CPUAllocator.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#ifdef __GLIBC__
#include <malloc.h>
#include <sys/mman.h>
#endif

namespace kindling {
namespace {

// glibc's aligned allocation asks for more than it keeps, and so cannot reuse the hole of a tensor of the same size.
// The heap of a deep model then grows with each layer. This aligns within a plain block, whose start it notes before
// the data.
struct TensorAllocator final : c10::Allocator {
  static constexpr uintptr_t alignment = 64;

  static void release(void* data) {
    if (data == nullptr) return;
    char* const block = static_cast<char**>(data)[-1];
    // Memory from before this allocator has its size in that place.
    std::free(reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(block) <= alignment ? block : data);
  }

  c10::DataPtr allocate(size_t bytes) override {
    char* const block = bytes > 0 && bytes < PTRDIFF_MAX ? static_cast<char*>(std::malloc(bytes + alignment)) : nullptr;
    if (block == nullptr) return c10::GetDefaultCPUAllocator()->allocate(bytes);  // It has LibTorch's error.
    void* const data = block + alignment - reinterpret_cast<uintptr_t>(block) % alignment;
    static_cast<char**>(data)[-1] = block;
    return {data, data, &release, at::kCPU};
  }
  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return &release; }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
};

}  // namespace

bool flush_denormals() { return detail::set_flush_denormals(/*on=*/true); }

bool detail::set_flush_denormals(bool on) {
  // The setting is a register of each thread, and those of the pool may exist already.
  at::parallel_for(0, at::get_num_threads(), 1, [on](int64_t, int64_t) { at::globalContext().setFlushDenormal(on); });
  return at::globalContext().setFlushDenormal(on);
}

bool keep_freed_memory() {
#ifdef __GLIBC__
  static auto* const allocator = new TensorAllocator;  // Tensors may outlive other static objects.
  if (c10::GetCPUAllocator() == c10::GetDefaultCPUAllocator()) c10::SetCPUAllocator(allocator);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc takes the arena's lock.
  return mallopt(M_MMAP_MAX, 0) == 1 && mallopt(M_TRIM_THRESHOLD, std::numeric_limits<int>::max()) == 1;
#else
  return false;
#endif
}

void detail::prefer_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t huge_page = size_t{2} << 20;
  if (std::align(huge_page, huge_page, block, bytes) != nullptr)
    madvise(block, bytes / huge_page * huge_page, MADV_HUGEPAGE);
#endif
}

int64_t detail::usable_memory() {
  struct sysinfo machine{};
  sysinfo(&machine);
  const uint64_t swap = uint64_t{machine.totalswap} * machine.mem_unit;
  uint64_t most = uint64_t{machine.totalram} * machine.mem_unit + swap;
  if (uint64_t limit = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> limit) most = std::min(most, limit + swap);
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0) most = std::min<uint64_t>(most, limit.rlim_cur);
  }
  return static_cast<int64_t>(most);
}

int usable_cores() {
  int64_t quota = 0;
  int64_t period = 0;
  const bool limited = (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period) && quota > 0 && period > 0;
  const int threads = at::get_num_threads();
  return limited ? static_cast<int>(std::clamp<int64_t>(quota / period, 1, threads)) : threads;
}

}  // namespace kindling
