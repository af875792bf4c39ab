// A kernel here is a struct whose `operator()(Block)` works in phases. Its threads meet only between phases, and keep
// nothing from one phase to the next but shared and global memory. So the same code runs on a GPU (launch.cu) and on
// the host (tests/sim), where threads take their turns in a shuffled order and a missing barrier changes the result.
//
// A Block has:
//   index, threads       its number, and its number of threads
//   shared               its shared memory, as floats
//   phase(body)          calls `body(thread)` for each thread, and then waits for all
//   loading_phase(body)  calls `body(thread, copy)`. `copy(to_shared, from_global)` lands by the end of the phase.
//
// The headers with kernels include nothing of LibTorch, which nvcc is slow to compile.
#pragma once

#include <array>

#ifdef __CUDACC__
#define KINDLING_KERNEL __device__ __forceinline__
#define KINDLING_UNROLL _Pragma("unroll")
#define KINDLING_UNROLL_SOME _Pragma("unroll 4")
#else
#define KINDLING_KERNEL inline
#define KINDLING_UNROLL
#define KINDLING_UNROLL_SOME
#endif

namespace kindling::detail::cuda {

inline constexpr int warp_size = 32;
inline constexpr int max_threads = 512;

template <class Integer>
constexpr Integer divide_up(Integer value, int divisor) {
  return (value + divisor - 1) / divisor;
}

/// The next multiple of four.
constexpr int padded(int count) { return divide_up(count, 4) * 4; }
/// The next odd multiple of four. Rows of that length begin in different banks of shared memory.
constexpr int padded_oddly(int count) { return (divide_up(count, 4) | 1) * 4; }

/// Neighbouring floats that one instruction loads or stores.
template <int Count>
struct alignas(Count * sizeof(float)) Floats {
  std::array<float, Count> values;

  KINDLING_KERNEL static Floats load(const float* from) { return *reinterpret_cast<const Floats*>(from); }
  KINDLING_KERNEL void store(float* to) const { *reinterpret_cast<Floats*>(to) = *this; }
  constexpr float& operator[](int i) { return values[i]; }
  constexpr float operator[](int i) const { return values[i]; }
};
using Four = Floats<4>;

/// Sums `term(i)` for each i below `count`, in a fixed order, and leaves the sum in `scratch[0]`. The scratch is shared
/// memory, with a float for each thread.
template <class Block, class Term>
KINDLING_KERNEL void sum_in_block(Block block, float* scratch, int count, const Term& term) {
  block.phase([&](int thread) {
    float sum = 0;
    KINDLING_UNROLL_SOME
    for (int i = thread; i < count; i += block.threads) sum += term(i);
    scratch[thread] = sum;
  });
  for (int half = block.threads / 2; half > 0; half /= 2) {
    block.phase([&](int thread) {
      if (thread < half) scratch[thread] += scratch[thread + half];
    });
  }
}

/// Two kernels in one launch. `side` takes one more block, and runs beside the others.
template <class Main, class Side>
struct WithSideBlock {
  Main main;
  Side side;

  template <class Block>
  KINDLING_KERNEL void operator()(Block block) const {
    if (block.index == 0) return side(block);
    --block.index;
    main(block);
  }
};

}  // namespace kindling::detail::cuda
