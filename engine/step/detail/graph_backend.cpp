#include <mutex>

#include <c10/core/StreamGuard.h>
#include <c10/util/ScopeExit.h>

#include <kindling/engine/device/detail/backend.hpp>
#include <kindling/engine/device/detail/streams.hpp>
#include <kindling/engine/device/sync_guard.hpp>
#include <kindling/engine/step/detail/replay_backend.hpp>

namespace kindling::detail {
namespace {

class GraphBackend final : public ReplayBackend {
 public:
  GraphBackend(c10::Stream stream, const Graph* sibling)
      : stream_(stream), graph_(backend()->make_graph(stream.device(), sibling)) {}

  [[nodiscard]] std::unique_ptr<ReplayBackend> make_sibling() const override {
    return std::make_unique<GraphBackend>(stream_, graph_.get());
  }

  [[nodiscard]] OpTrace trace(const Work& work) override {
    OpTrace trace;
    on_own_stream([&] {
      SyncGuard guard({OnStall::count, stream_.device()});
      trace = OpTrace::of(stream_.device(), work);
      if (const auto stalls = guard.take(); !stalls.empty()) {
        trace.obstacle = stalls.front().op + " waits for the device";
      } else if (guard.counts().requested > 0) {
        trace.obstacle = "it reads a value from the device";
      }
    });
    return trace;
  }

  [[nodiscard]] bool needs_capture() const override { return true; }

  void capture(const Work& work) override {
    on_own_stream([&] {
      const std::scoped_lock alone(capture_mutex());
      graph_->capture(work);
    });
  }

  void replay() override { graph_->replay(); }

 private:
  void on_own_stream(const Work& work) const {
    const c10::Stream main = current_stream(stream_.device());
    mark(main).block(stream_);
    const auto rejoin = c10::make_scope_exit([&] { mark(stream_).block(main); });
    const c10::StreamGuard on_stream(stream_);
    work();
  }

  /// Only siblings share it, because a graph's end can free a workspace that another graph of the same stream uses.
  c10::Stream stream_;
  std::unique_ptr<Graph> graph_;
};

}  // namespace

std::unique_ptr<ReplayBackend> make_graph_backend(c10::Device device) {
  return std::make_unique<GraphBackend>(side_stream(device), nullptr);
}

}  // namespace kindling::detail
