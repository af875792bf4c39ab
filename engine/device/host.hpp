#pragma once

#include <cstddef>
#include <cstdint>

/// Settings of the whole process that speed up training on the CPU. The library never applies them by itself.
namespace kindling {

/// Makes this thread and LibTorch's treat denormal numbers as zero. Adam's moments decay into that range, where
/// arithmetic can be a hundred times slower. Call it after setting the thread count. Returns false if the CPU cannot.
bool flush_denormals();

/// Keeps freed memory in the process, so that each step's large tensors are not mapped and zeroed by the kernel anew.
/// The process then stays at its peak size. It also replaces LibTorch's default allocator with one that reuses memory
/// better. Returns false if the C library is not glibc.
bool keep_freed_memory();

/// The number of threads worth using: LibTorch's choice, but no more than a container's CPU quota allows.
[[nodiscard]] int usable_cores();

namespace detail {
bool set_flush_denormals(bool on);
/// Asks for huge pages behind a large block that has not been touched yet. Random access to it then misses the TLB
/// less.
void prefer_huge_pages(void* block, size_t bytes);

/// The maximum bytes that this process could hold: the machine's memory and swap, or a lower limit set on the process.
int64_t usable_memory();
}  // namespace detail

}  // namespace kindling
