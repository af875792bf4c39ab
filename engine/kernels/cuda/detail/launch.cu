#include <kindling/engine/kernels/cuda/detail/launch.hpp>

#include <cub/device/device_radix_sort.cuh>
#include <cuda_pipeline.h>

namespace kindling::detail::cuda {
namespace {

// phases.hpp describes it.
struct Block {
  int index;
  int threads;
  float* shared;

  template <class Body>
  KINDLING_KERNEL void phase(const Body& body) const {
    body(static_cast<int>(threadIdx.x));
    __syncthreads();
  }

  template <class Body>
  KINDLING_KERNEL void loading_phase(const Body& body) const {
    phase([&](int thread) {
      body(thread, [](auto* to, const auto* from) { __pipeline_memcpy_async(to, from, sizeof *to); });
      __pipeline_commit();
      __pipeline_wait_prior(0);
    });
  }
};

template <class Each>
__global__ void __launch_bounds__(max_threads) enter(const __grid_constant__ Each kernel) {
  extern __shared__ float4 shared[];
  kernel(Block{static_cast<int>(blockIdx.x), static_cast<int>(blockDim.x), reinterpret_cast<float*>(shared)});
}

}  // namespace

// Only this kernel needs more than the 48 KB that each may have.
int allow_shared_memory(int bytes) {
  return cudaFuncSetAttribute(enter<WithSideBlock<Tail, Prepare>>, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
}

int launch_on(void* stream, const Kernel& kernel, const Grid& grid) {
  const auto launch = [&](const auto& each) {
    enter<<<grid.blocks, grid.threads, grid.shared_floats * sizeof(float), static_cast<cudaStream_t>(stream)>>>(each);
  };
  std::visit(launch, kernel);
  return cudaGetLastError();
}

int sort_on(void* stream, const Sorting& sorting, void* scratch, size_t& scratch_bytes) {
  return cub::DeviceRadixSort::SortPairs(scratch, scratch_bytes, sorting.keys, sorting.sorted_keys, sorting.places,
                                         sorting.sorted_places, sorting.entries, 0, sorting.bits,
                                         static_cast<cudaStream_t>(stream));
}

}  // namespace kindling::detail::cuda
