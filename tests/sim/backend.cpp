// Graphs, memory figures and profiler ranges for the simulated device.
#include <kindling/engine/device/detail/backend.hpp>

#include <algorithm>
#include <mutex>
#include <ranges>
#include <thread>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>

#include "sim/sim.hpp"

namespace sim {
namespace {

namespace detail = kindling::detail;

// A capture has to run its kernels to learn their results' shapes. It puts all memory back afterwards, and so looks as
// if it had run nothing.
class Graph final : public detail::Graph {
 public:
  static inline std::atomic<Graph*> capturing = nullptr;

  explicit Graph(c10::Device device) : device_(device) {}

  void capture(const std::function<void()>& work) override {
    TORCH_CHECK(is_on_side_stream(device_), "a capture on the default stream");
    at::Generator generator = at::detail::getDefaultCPUGenerator();
    const auto undo = c10::make_scope_exit([&, random = generator.get_state()] {
      capturing = nullptr;
      generator.set_state(random);
      for (const auto& [address, bytes] : std::views::reverse(before_)) std::ranges::copy(bytes, address);
      before_.clear();
    });
    capturing = this;
    thread_ = std::this_thread::get_id();
    work();
  }

  void split() override {
    TORCH_CHECK(std::this_thread::get_id() == thread_, "a capture ends on another thread than it began on");
    TORCH_CHECK(!parts_.back().empty(), "an empty graph, of which LibTorch warns");
    parts_.emplace_back();
  }

  void replay(size_t part) override {
    const at::DisableRecordFunctionGuard unrecorded;
    const c10::impl::ExcludeDispatchKeyGuard plain(c10::autograd_dispatch_keyset_with_ADInplaceOrView);
    note_kernel(device_);
    ++counters().replays;
    counters().replayed_kernels += std::ssize(parts_.at(part));
    for (const auto& kernel : parts_.at(part)) kernel();
  }

  void add(const std::vector<Memory>& touched, std::function<void()> kernel) {
    const std::scoped_lock lock(mutex_);
    for (const Memory& memory : touched) {
      before_.emplace_back(memory.data.get(), std::string(memory.data.get(), memory.size));
      held_.push_back(memory.data);
    }
    parts_.back().push_back(std::move(kernel));
  }

 private:
  c10::Device device_;
  std::mutex mutex_;
  std::thread::id thread_;
  std::vector<std::vector<std::function<void()>>> parts_ = decltype(parts_)(1);
  std::vector<std::pair<char*, std::string>> before_;
  std::vector<std::shared_ptr<char>> held_;
};

class Backend final : public detail::Backend {
  [[nodiscard]] bool has_graphs(c10::Device device) const override { return device.is_privateuseone(); }
  std::unique_ptr<detail::Graph> make_graph(c10::Device device, const detail::Graph* /*sibling*/) override {
    return std::make_unique<Graph>(device);
  }

  std::optional<detail::MemoryFigures> memory(c10::Device device) override {
    if (device.is_cpu()) return std::nullopt;
    return detail::MemoryFigures{counters().allocated_bytes, counters().peak_bytes, counters().peak_bytes};
  }
  std::optional<int64_t> free_memory(c10::Device /*device*/) override { return counters().free_bytes; }

  [[nodiscard]] bool has_ranges() const override { return true; }
  void push_range(const std::string& name) override { ranges().push_back(name); }
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const bool installed = (detail::backend() = std::make_unique<Backend>(), true);

}  // namespace

std::vector<std::string>& ranges() {
  static std::vector<std::string> names;
  return names;
}

bool is_capturing() { return Graph::capturing != nullptr; }

void record_kernel(const std::vector<at::Tensor>& touched, std::function<void()> kernel) {
  Graph* graph = Graph::capturing;
  if (graph == nullptr) return;
  std::vector<Memory> memory;
  for (const at::Tensor& tensor : touched) {
    const auto storage = std::make_shared<c10::Storage>(tensor.storage());
    if (storage->nbytes() > 0)
      memory.push_back({{storage, static_cast<char*>(storage->mutable_data())}, storage->nbytes()});
  }
  graph->add(memory, std::move(kernel));
}

void record_kernel(std::function<void()> kernel) {
  if (Graph* graph = Graph::capturing) graph->add(all_device_memory(), std::move(kernel));
}

}  // namespace sim
