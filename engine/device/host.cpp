#include <kindling/engine/device/host.hpp>

#include <algorithm>
#include <fstream>
#include <limits>
#include <memory>

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#ifdef __GLIBC__
#include <malloc.h>
#include <sys/mman.h>
#endif

namespace kindling {

bool flush_denormals() { return detail::set_flush_denormals(/*on=*/true); }

bool detail::set_flush_denormals(bool on) {
  // The setting is a register of each thread, and those of the pool may exist already.
  at::parallel_for(0, at::get_num_threads(), 1, [on](int64_t, int64_t) { at::globalContext().setFlushDenormal(on); });
  return at::globalContext().setFlushDenormal(on);
}

bool keep_freed_memory() {
#ifdef __GLIBC__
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
