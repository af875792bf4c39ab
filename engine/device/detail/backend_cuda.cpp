// All of Kindling that needs CUDA's headers.
#include <deque>

#include <ATen/core/CachingHostAllocator.h>
#include <ATen/cuda/CUDAGraph.h>
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAGuard.h>
#include <nvtx3/nvToolsExt.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/device/detail/backend.hpp>

namespace kindling::detail {
namespace {

// LibTorch 2.10 has no pools of pinned memory.
template <class HostAllocator>
void end_pinning_to(c10::MempoolId_t pool, HostAllocator& allocator) {
  if constexpr (requires { allocator.end_allocate_to_pool(pool); }) {
    allocator.end_allocate_to_pool(pool);
    allocator.release_pool(pool);
  }
}

class CudaGraph final : public Graph {
 public:
  CudaGraph(c10::Device device, const CudaGraph* sibling)
      : device_(device), pool_(sibling != nullptr ? sibling->pool_ : at::cuda::graph_pool_handle()) {}

  void capture(const std::function<void()>& work) override {
    const c10::cuda::CUDAGuard on_device(device_);
    c10::cuda::device_synchronize();
    // The graph allocates from a pool of its own, and cannot use what the warm-up left in the cache.
    c10::cuda::CUDACachingAllocator::emptyCache();
    begin_part();
    std::exception_ptr failure;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    try {
      parts_.back().capture_end();  // Also after a failure, or else the stream would go on capturing.
    } catch (const c10::Error&) {
      if (!failure) failure = std::current_exception();
      abandon_capture();
    }
    if (failure) std::rethrow_exception(failure);
  }

  void split() override {
    parts_.back().capture_end();
    begin_part();
  }

  void replay(size_t part) override { parts_.at(part).replay(); }

 private:
  // Our own threads keep still meanwhile, but a user's loader may be pinning memory, and NCCL's watchdog polls events.
  void begin_part() { parts_.emplace_back().capture_begin(pool_, cudaStreamCaptureModeThreadLocal); }

  // When CUDA has invalidated a capture, LibTorch leaves its allocators and its generator in their capturing state, and
  // the next random operator throws.
  void abandon_capture() const {
    try {
      const c10::DeviceIndex index = c10::cuda::current_device();
      c10::cuda::CUDACachingAllocator::endAllocateToPool(index, pool_);
      c10::cuda::CUDACachingAllocator::releasePool(index, pool_);
      end_pinning_to(pool_, *at::getHostAllocator(at::kCUDA));
    } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): a newer LibTorch has ended the pool by itself.
    }
    // Only a capture that ends well resets the generator. An empty one would draw a warning.
    const at::Tensor scratch = at::empty({1}, at::TensorOptions(device_));
    at::cuda::CUDAGraph reset;
    reset.capture_begin({0, 0}, cudaStreamCaptureModeThreadLocal);
    scratch.zero_();
    reset.capture_end();
  }

  c10::Device device_;
  c10::MempoolId_t pool_;
  std::deque<at::cuda::CUDAGraph> parts_;
};

class CudaBackend final : public Backend {
 public:
  [[nodiscard]] bool has_graphs(c10::Device device) const override { return device.is_cuda(); }
  std::unique_ptr<Graph> make_graph(c10::Device device, const Graph* sibling) override {
    return std::make_unique<CudaGraph>(device, dynamic_cast<const CudaGraph*>(sibling));
  }

  [[nodiscard]] std::string architecture(c10::Device device) const override {
    cudaDeviceProp properties{};
    C10_CUDA_CHECK(
        cudaGetDeviceProperties(&properties, device.has_index() ? device.index() : c10::cuda::current_device()));
    return c10::str("cuda of compute capability ", properties.major, '.', properties.minor);
  }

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
