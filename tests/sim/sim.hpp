#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ATen/core/Tensor.h>

/// A simulated accelerator, "sim:0" and "sim:1", on LibTorch's PrivateUse1 backend. It displaces CUDA in its process.
///
/// It has memory of its own, and refuses kernels that mix it with the host's, as CUDA does. Kernels run at once, but
/// events complete only many kernels later. Until then an upload on a side stream and any download hold garbage, so
/// whoever reads too early gets a wrong result.
namespace sim {

struct Counters {
  std::atomic<int64_t> kernels = 0;
  /// Blocking copies, reads of a value, and waits for an event.
  std::atomic<int64_t> waits = 0;
  std::atomic<int64_t> uploads = 0;
  std::atomic<int64_t> side_stream_uploads = 0;
  std::atomic<int64_t> downloads = 0;
  std::atomic<int64_t> replays = 0;
  /// The kernels and copies that those replays have run.
  std::atomic<int64_t> replayed_kernels = 0;
  std::atomic<int64_t> allocated_bytes = 0;
  std::atomic<int64_t> peak_bytes = 0;
  std::atomic<int64_t> free_bytes = int64_t{1} << 32;
  /// A larger allocation fails.
  std::atomic<int64_t> largest_allocation = int64_t{1} << 32;
  /// Those taken from the pools of normal and of high priority.
  std::atomic<int64_t> streams = 0;
  std::atomic<int64_t> urgent_streams = 0;
};

Counters& counters();

struct KernelCost {
  int64_t launches = 0;
  /// Of the tensors that they were given and that they made, without regard to caches.
  int64_t bytes = 0;
};
/// What each operator has cost outside replays. Copies on the device are "copy", or "cast" if the dtype changes.
using KernelLog = std::map<std::string, KernelCost>;
KernelLog& kernel_log();

/// The names of the profiler ranges that have been opened.
std::vector<std::string>& ranges();

/// How the fused CUDA steps' kernels run here.
struct KernelSettings {
  /// An H100's.
  int shared_floats = 227 * 256;
  /// Whether they leave out a block of the gradients, as on a card where they are faulty.
  bool are_broken = false;
};
KernelSettings& kernel_settings();

// Between the simulator's own files.

/// A block of the device's memory, which stays allocated while this lives.
struct Memory {
  std::shared_ptr<char> data;
  size_t size;
};
std::vector<Memory> all_device_memory();

c10::Allocator* device_allocator();
bool is_pinned(const void* data);

/// Queues a copy that lands when the current stream of `device` gets there.
void defer_copy(c10::Device device, bool is_download, std::function<void()> land);
/// Notes a kernel on that device's current stream, which first lands the uploads that the stream has queued.
void note_kernel(c10::Device device);
/// The host waits for the device.
void wait_for(c10::Device device, const std::string& what);
bool is_on_side_stream(c10::Device device);

/// If a graph is being captured, adds a kernel to it. What it does to `touched` is undone when the capture ends.
void record_kernel(const std::vector<at::Tensor>& touched, std::function<void()> kernel);
/// The same for a kernel that is given addresses, and may touch any of the device's memory.
void record_kernel(std::function<void()> kernel);
bool is_capturing();

}  // namespace sim
