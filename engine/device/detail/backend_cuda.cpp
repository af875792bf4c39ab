// All of Kindling that needs CUDA's headers.
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAGuard.h>
#include <nvtx3/nvToolsExt.h>

#include <kindling/engine/device/detail/backend.hpp>
#include <kindling/engine/error.hpp>

namespace kindling::detail {
namespace {

class CudaGraph final : public Graph {
 public:
  explicit CudaGraph(c10::Device device) : device_(device) {}

  void capture(const std::function<void()>& work) override {
    const c10::cuda::CUDAGuard on_device(device_);
    c10::cuda::device_synchronize();
    // The graph allocates from a pool of its own, and cannot use what the warm-up left in the cache.
    c10::cuda::CUDACachingAllocator::emptyCache();
    // Our own threads keep still meanwhile, but a user's loader may be pinning memory.
    graph_.capture_begin({0, 0}, cudaStreamCaptureModeThreadLocal);
    try {
      work();
    } catch (...) {
      try {
        graph_.capture_end();  // Or else the stream would go on capturing.
      } catch (const c10::Error& error) {
        warn(error.what_without_backtrace());
      }
      throw;
    }
    graph_.capture_end();
  }

  void replay() override { graph_.replay(); }

 private:
  c10::Device device_;
  at::cuda::CUDAGraph graph_;
};

class CudaBackend final : public Backend {
 public:
  [[nodiscard]] bool has_graphs(c10::Device device) const override { return device.is_cuda(); }
  std::unique_ptr<Graph> make_graph(c10::Device device) override { return std::make_unique<CudaGraph>(device); }

  std::optional<MemoryFigures> memory(c10::Device device) override {
    if (!device.is_cuda()) return std::nullopt;
    if (!c10::cuda::CUDACachingAllocator::get()->initialized()) return MemoryFigures{0, 0, 0};
    const auto stats = c10::cuda::CUDACachingAllocator::getDeviceStats(
        device.has_index() ? device.index() : c10::cuda::current_device());
    // The first of each is the total over the allocator's pools.
    return MemoryFigures{stats.allocated_bytes[0].current, stats.allocated_bytes[0].peak,
                         stats.reserved_bytes[0].current};
  }

  std::optional<int64_t> free_memory(c10::Device device) override {
    if (!device.is_cuda()) return std::nullopt;
    const c10::cuda::CUDAGuard on_device(device);
    size_t free = 0;
    size_t total = 0;
    C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
    const MemoryFigures figures = *memory(device);
    return static_cast<int64_t>(free) + figures.reserved - figures.allocated;
  }

  bool warn_of_waits(bool on) override {
    using c10::cuda::SyncDebugMode;
    const SyncDebugMode before = c10::cuda::warning_state().get_sync_debug_mode();
    if (before != SyncDebugMode::L_ERROR) {  // That one is the user's own, and stricter.
      c10::cuda::warning_state().set_sync_debug_mode(on ? SyncDebugMode::L_WARN : SyncDebugMode::L_DISABLED);
    }
    return before != SyncDebugMode::L_DISABLED;
  }

  [[nodiscard]] bool has_ranges() const override { return true; }
  void push_range(const std::string& name) override { nvtxRangePushA(name.c_str()); }
  void pop_range() override { nvtxRangePop(); }
};

}  // namespace

std::unique_ptr<Backend>& backend() {
  static std::unique_ptr<Backend> instance = std::make_unique<CudaBackend>();
  return instance;
}

}  // namespace kindling::detail
