#include <algorithm>
#include <mutex>
#include <vector>

#include <c10/core/StreamGuard.h>
#include <c10/util/ScopeExit.h>

#include <kindling/engine/device/detail/backend.hpp>
#include <kindling/engine/device/detail/streams.hpp>
#include <kindling/engine/device/sync_guard.hpp>
#include <kindling/engine/replay/detail/backend.hpp>

namespace kindling::detail {
namespace {

using HeldStream = std::shared_ptr<const c10::Stream>;

// LibTorch deals out the few streams of its pool in turn, and a graph's end frees the cuBLAS workspace of the stream
// that it was captured on. So no stream may go to a second step while one holds it. Null if all are held.
HeldStream hold_free_stream(c10::Device device) {
  static std::mutex mutex;
  static std::vector<std::weak_ptr<const c10::Stream>> held;
  const std::scoped_lock lock(mutex);
  std::erase_if(held, [](const auto& each) { return each.expired(); });
  for (size_t tries = 0; tries <= held.size(); ++tries) {
    auto stream = std::make_shared<const c10::Stream>(side_stream(device));
    const auto is_same = [&](const auto& each) {
      const HeldStream other = each.lock();
      return other && *other == *stream;
    };
    if (std::ranges::any_of(held, is_same)) continue;
    held.emplace_back(stream);
    return stream;
  }
  return nullptr;
}

class GpuBackend final : public ReplayBackend {
 public:
  GpuBackend(c10::Device device, HeldStream stream, const Graph* sibling)
      : device_(device), stream_(std::move(stream)), graph_(backend()->make_graph(device, sibling)) {}

  [[nodiscard]] std::unique_ptr<ReplayBackend> make_sibling() const override {
    return std::make_unique<GpuBackend>(device_, stream_, graph_.get());
  }

  [[nodiscard]] OpTrace trace(const Work& work) override {
    OpTrace trace;
    if (!stream_) {
      work();
      trace.obstacle = "the graphs of other engines hold all of the device's streams";
      return trace;
    }
    on_own_stream([&] {
      SyncGuard guard({OnStall::count, device_});
      trace = OpTrace::of(device_, work);
      if (const auto stalls = guard.take(); !stalls.empty()) {
        trace.obstacle = stalls.front().op + " waits for the device";
      } else if (guard.counts().requested > 0) {
        trace.obstacle = "it reads a value from the device";
      }
    });
    interludes_ = trace.interludes;
    return trace;
  }

  [[nodiscard]] bool records_apart() const override { return true; }

  void record(const Work& work) override {
    on_own_stream([&] {
      const std::scoped_lock alone(capture_mutex());
      // The other ranks may be replaying meanwhile, so nothing is sent. The step goes on as it did in its last trace.
      const InterludeScope scope([this, next = size_t{0}](const Interlude& /*interlude*/) mutable {
        graph_->split();
        return interludes_.at(next++).answer;
      });
      graph_->capture(work);
    });
  }

  void replay() override {
    graph_->replay(0);
    for (size_t part = 1; part <= interludes_.size(); ++part) {
      interludes_[part - 1].replay();
      graph_->replay(part);
    }
  }

 private:
  void on_own_stream(const Work& work) const {
    const c10::Stream main = current_stream(device_);
    mark(main).block(*stream_);
    const auto rejoin = c10::make_scope_exit([&] { mark(*stream_).block(main); });
    const c10::StreamGuard on_stream(*stream_);
    work();
  }

  c10::Device device_;
  /// Shared with the siblings, and let go only after the graph has ended.
  HeldStream stream_;
  std::unique_ptr<Graph> graph_;
  /// Those of the last trace, which lie between the graph's parts.
  std::vector<RecordedInterlude> interludes_;
};

}  // namespace

std::unique_ptr<ReplayBackend> make_gpu_backend(c10::Device device) {
  return std::make_unique<GpuBackend>(device, hold_free_stream(device), nullptr);
}

}  // namespace kindling::detail
