// Memory, streams and events.
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <utility>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "sim/sim.hpp"

namespace sim {
namespace {

constexpr c10::DeviceType type = c10::kPrivateUse1;
constexpr c10::DeviceIndex device_count = 2;
// An event completes once this many more kernels have been launched.
constexpr int64_t lag = 150;

struct DeferredCopy {
  int64_t number;
  c10::Stream stream;
  bool is_download;
  std::function<void()> land;
};

struct Event {
  c10::Stream stream;
  int64_t copies_before;
  int64_t completes_at;
};

struct Runtime {
  std::recursive_mutex mutex;
  std::map<const char*, Memory> device_blocks;
  std::map<const char*, Memory> pinned_blocks;
  std::deque<DeferredCopy> copies;
  int64_t copies_made = 0;
  /// The kernels that the device is taken to have caught up with, by a wait.
  int64_t caught_up_to = -1;
  /// From the pools of normal and of high priority.
  std::array<c10::StreamId, 2> streams_dealt{};

  template <class Predicate>
  void land(const Predicate& is_due) {
    const std::scoped_lock lock(mutex);
    std::erase_if(copies, [&](const DeferredCopy& copy) { return is_due(copy) && (copy.land(), true); });
  }
};

Runtime& runtime() {
  static auto* instance = new Runtime();  // Never destroyed: autograd's threads outlive main.
  return *instance;
}

thread_local c10::DeviceIndex current_device = 0;
thread_local std::array<c10::StreamId, device_count> current_streams{};

template <bool Pinned>
class Allocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t size) override {
    TORCH_CHECK_WITH(OutOfMemoryError, Pinned || std::cmp_less_equal(size, counters().largest_allocation.load()),
                     "CUDA out of memory. Tried to allocate ", size, " bytes.\nSee the documentation.");
    auto* block = static_cast<char*>(operator new(std::max<size_t>(size, 1), std::align_val_t(64)));
    std::memset(block, 0xff, size);  // NaN, for whoever reads what nobody wrote.
    const std::scoped_lock lock(runtime().mutex);
    blocks()[block] = {{block, [](char* each) { operator delete(each, std::align_val_t(64)); }}, size};
    if (!Pinned) counters().peak_bytes = std::max<int64_t>(counters().peak_bytes, counters().allocated_bytes += size);
    return {block, block, release, Pinned ? c10::Device(c10::kCPU) : c10::Device(type, current_device)};
  }
  void copy_data(void* to, const void* from, size_t size) const override { default_copy_data(to, from, size); }

 private:
  static auto& blocks() { return Pinned ? runtime().pinned_blocks : runtime().device_blocks; }

  static void release(void* block) {
    const std::scoped_lock lock(runtime().mutex);
    const size_t size = blocks().extract(static_cast<char*>(block)).mapped().size;
    if (!Pinned) counters().allocated_bytes -= static_cast<int64_t>(size);
  }
};

// NOLINTBEGIN(readability-identifier-naming): LibTorch's interfaces.
struct Guard final : c10::impl::DeviceGuardImplInterface {
  [[nodiscard]] c10::DeviceType type() const override { return sim::type; }
  [[nodiscard]] c10::DeviceIndex deviceCount() const noexcept override { return device_count; }
  [[nodiscard]] c10::Device getDevice() const override { return {sim::type, current_device}; }
  void setDevice(c10::Device device) const override { uncheckedSetDevice(device); }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    if (device.has_index()) current_device = device.index();
  }
  [[nodiscard]] c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device before = getDevice();
    setDevice(device);
    return before;
  }

  [[nodiscard]] c10::Stream stream(c10::Device device, c10::StreamId id) const {
    return c10::Stream(c10::Stream::UNSAFE, device.has_index() ? device : getDevice(), id);
  }
  [[nodiscard]] c10::Stream getStream(c10::Device device) const override {
    return stream(device, current_streams.at(device.has_index() ? device.index() : current_device));
  }
  [[nodiscard]] c10::Stream getDefaultStream(c10::Device device) const override { return stream(device, 0); }
  [[nodiscard]] c10::Stream getStreamFromGlobalPool(c10::Device device, bool is_urgent) const override {
    ++(is_urgent ? counters().urgent_streams : counters().streams);
    const std::scoped_lock lock(runtime().mutex);
    constexpr c10::StreamId pool_size = 32;  // As CUDA's, whose streams are dealt out in turn.
    const c10::StreamId pool = is_urgent ? 1 : 0;
    return stream(device, 1 + pool * pool_size + runtime().streams_dealt.at(pool)++ % pool_size);
  }
  [[nodiscard]] c10::Stream exchangeStream(c10::Stream next) const override {
    return stream(next.device(), std::exchange(current_streams.at(next.device_index()), next.id()));
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex index, c10::EventFlag /*flag*/) const override {
    destroyEvent(*event, index);
    const std::scoped_lock lock(runtime().mutex);
    *event = new Event{stream, runtime().copies_made, counters().kernels + lag};
  }
  void destroyEvent(void* event, c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<Event*>(event);
  }

  static void land_before(const Event& event, bool downloads_too) {
    runtime().land([&](const DeferredCopy& copy) {
      return copy.stream == event.stream && copy.number < event.copies_before && (downloads_too || !copy.is_download);
    });
  }
  void block(void* event, const c10::Stream& /*stream*/) const override {
    if (event != nullptr) land_before(*static_cast<Event*>(event), /*downloads_too=*/false);
  }
  bool queryEvent(void* opaque) const override {
    const auto* event = static_cast<Event*>(opaque);
    if (event == nullptr) return true;
    const std::scoped_lock lock(runtime().mutex);
    if (counters().kernels < event->completes_at && runtime().caught_up_to < event->completes_at - lag) return false;
    land_before(*event, /*downloads_too=*/true);
    return true;
  }
  // In milliseconds, at a microsecond for each kernel.
  double elapsedTime(void* first, void* second, c10::DeviceIndex /*index*/) const override {
    const int64_t kernels = static_cast<Event*>(second)->completes_at - static_cast<Event*>(first)->completes_at;
    return static_cast<double>(kernels) / 1e3;
  }
  void synchronizeEvent(void* event) const override {
    wait_for(static_cast<Event*>(event)->stream.device(), "an event");
  }
  void synchronizeStream(const c10::Stream& stream) const override { wait_for(stream.device(), "a stream"); }
  void synchronizeDevice(c10::DeviceIndex index) const override { wait_for({sim::type, index}, "the device"); }
};

struct Hooks final : at::PrivateUse1HooksInterface {
  [[nodiscard]] bool isBuilt() const override { return true; }
  [[nodiscard]] bool isAvailable() const override { return true; }
  [[nodiscard]] bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  // The kernels are the CPU's, and so is their generator.
  [[nodiscard]] const at::Generator& getDefaultGenerator(c10::DeviceIndex /*index*/) const override {
    return at::detail::getDefaultCPUGenerator();
  }
  bool isPinnedPtr(const void* data) const override { return is_pinned(data); }
  [[nodiscard]] c10::Allocator* getPinnedMemoryAllocator() const override {
    static Allocator<true> allocator;
    return &allocator;
  }
};
// NOLINTEND(readability-identifier-naming)

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const bool registered = [] {
  c10::register_privateuse1_backend("sim");
  c10::SetAllocator(type, device_allocator());
  static const c10::impl::DeviceGuardImplRegistrar guard(type, new Guard());
  at::RegisterPrivateUse1HooksInterface(new Hooks());
  return true;
}();

}  // namespace

Counters& counters() {
  static Counters instance;
  return instance;
}

c10::Allocator* device_allocator() {
  static Allocator<false> allocator;
  return &allocator;
}

bool is_pinned(const void* data) {
  const std::scoped_lock lock(runtime().mutex);
  const auto* byte = static_cast<const char*>(data);
  const auto after = runtime().pinned_blocks.upper_bound(byte);
  return after != runtime().pinned_blocks.begin() && byte <= std::prev(after)->first + std::prev(after)->second.size;
}

std::vector<Memory> all_device_memory() {
  const std::scoped_lock lock(runtime().mutex);
  std::vector<Memory> all;
  for (const auto& each : runtime().device_blocks) all.push_back(each.second);
  return all;
}

bool is_on_side_stream(c10::Device device) { return Guard().getStream(device).id() != 0; }

void defer_copy(c10::Device device, bool is_download, std::function<void()> land) {
  TORCH_CHECK(!is_capturing(), "a copy between the host and the device, during a capture");
  const std::scoped_lock lock(runtime().mutex);
  runtime().copies.push_back({runtime().copies_made++, Guard().getStream(device), is_download, std::move(land)});
}

void note_kernel(c10::Device device) {
  ++counters().kernels;
  runtime().land([stream = Guard().getStream(device)](const DeferredCopy& copy) {
    return copy.stream == stream && !copy.is_download;
  });
}

void wait_for(c10::Device /*device*/, const std::string& what) {
  TORCH_CHECK(!is_capturing(), "a wait for ", what, ", during a capture");
  const std::scoped_lock lock(runtime().mutex);
  ++counters().waits;
  runtime().caught_up_to = counters().kernels++;
  runtime().land([](const DeferredCopy&) { return true; });
}

}  // namespace sim
