#pragma once

#include <cstddef>
#include <vector>

namespace kindling::detail {

/// Memory with the backing that `backing_among_several` gives it.
void* allocate_large(size_t bytes);
void release_large(void* memory) noexcept;

template <class T>
struct LargeAllocator {
  using value_type = T;

  LargeAllocator() = default;
  template <class Other>
  LargeAllocator(const LargeAllocator<Other>& /*other*/) noexcept {}

  T* allocate(size_t count) { return static_cast<T*>(allocate_large(count * sizeof(T))); }
  void deallocate(T* memory, size_t /*count*/) noexcept { release_large(memory); }
  bool operator==(const LargeAllocator&) const = default;
};

/// A vector with an element for each row of data that may be larger than memory.
template <class T>
using LargeVector = std::vector<T, LargeAllocator<T>>;

}  // namespace kindling::detail
