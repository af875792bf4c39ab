// The part of the fused CUDA steps that nvcc compiles.
#pragma once

#include <cstddef>
#include <variant>

#include <kindling/engine/kernels/cuda/detail/recommender_kernels.hpp>
#include <kindling/engine/kernels/cuda/detail/row_kernels.hpp>
#include <kindling/engine/kernels/cuda/detail/tail_kernel.hpp>
#include <kindling/engine/kernels/cuda/detail/tile_kernels.hpp>

namespace kindling::detail::cuda {

using Kernel =
    std::variant<Gather, TiledLayer<false>, TiledLayer<true>, NormForward, NormBackward, WithSideBlock<Tail, Prepare>,
                 WithSideBlock<Score, Prepare>, UpdateWeights, WithSideBlock<UpdateWeights, MeanLoss>,
                 WithSideBlock<WriteEntries, Prepare>, WithSideBlock<SumEntries, MeanLoss>, SumEntries>;
static_assert(sizeof(Kernel) <= 4096, "CUDA's limit for a kernel's arguments");

struct Grid {
  int blocks;
  /// A power of two, from a warp to `max_threads`.
  int threads;
  int shared_floats = 0;
};

// These work on the current device, take a cudaStream_t, and return a cudaError_t.

/// Lets a Tail have that much shared memory. It fails if the build has no code for the device.
int allow_shared_memory(int bytes);
int launch_on(void* stream, const Kernel& kernel, const Grid& grid);
/// With no scratch memory, it only says how much it needs.
int sort_on(void* stream, const Sorting& sorting, void* scratch, size_t& scratch_bytes);

}  // namespace kindling::detail::cuda
