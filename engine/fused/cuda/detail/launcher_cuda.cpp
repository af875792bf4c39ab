#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>

#include <kindling/engine/fused/cuda/detail/launcher.hpp>
#include <kindling/engine/fused/fused_step.hpp>

namespace kindling::detail::cuda {
namespace {

void check(int status) { C10_CUDA_CHECK(static_cast<cudaError_t>(status)); }

class CudaLauncher final : public Launcher {
 public:
  int prepare(c10::Device device) override {
    if (!device.is_cuda()) throw NotFused("it is for the CPU and for CUDA, and the model is on ", device);
    const c10::cuda::CUDAGuard on_device(device);
    int bytes = 0;
    check(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, c10::cuda::current_device()));
    if (allow_shared_memory(bytes) != cudaSuccess)
      throw NotFused("its kernels cannot run on this GPU: ", cudaGetErrorString(cudaGetLastError()));
    return bytes / static_cast<int>(sizeof(float));
  }

  void launch(c10::Device device, const Kernel& kernel, const Grid& grid) override {
    const c10::cuda::CUDAGuard on_device(device);
    check(launch_on(c10::cuda::getCurrentCUDAStream().stream(), kernel, grid));
  }

  void sort(c10::Device device, const Sorting& sorting) override {
    const c10::cuda::CUDAGuard on_device(device);
    cudaStream_t stream = c10::cuda::getCurrentCUDAStream().stream();
    size_t bytes = 0;
    check(sort_on(stream, sorting, nullptr, bytes));
    const c10::DataPtr scratch = c10::cuda::CUDACachingAllocator::get()->allocate(bytes);
    check(sort_on(stream, sorting, scratch.get(), bytes));
  }
};

}  // namespace

std::unique_ptr<Launcher>& launcher() {
  static std::unique_ptr<Launcher> instance = std::make_unique<CudaLauncher>();
  return instance;
}

}  // namespace kindling::detail::cuda
