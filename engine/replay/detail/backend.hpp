#pragma once

#include <functional>
#include <memory>

#include <kindling/engine/replay/detail/op_trace.hpp>

namespace kindling::detail {

/// The way in which one kind of device watches some work, records it, and runs it again.
class ReplayBackend {
 public:
  using Work = std::function<void()>;

  virtual ~ReplayBackend() = default;

  /// One for other work of the same step, which shares this one's working memory. They must be dropped together.
  [[nodiscard]] virtual std::unique_ptr<ReplayBackend> make_sibling() const = 0;

  /// Runs `work`, and tells what it did.
  [[nodiscard]] virtual OpTrace trace(const Work& work) = 0;
  /// If so, `record` must come before the first replay. If not, a replay repeats the work that was last traced.
  [[nodiscard]] virtual bool records_apart() const = 0;
  /// Records `work`, and runs none of it.
  virtual void record(const Work& /*work*/) {}
  virtual void replay() = 0;
  /// Gives up what working memory it can, since an eager step is about to need as much.
  virtual void release_memory() {}
};

/// Replays a graph on an accelerator.
[[nodiscard]] std::unique_ptr<ReplayBackend> make_gpu_backend(c10::Device device);

/// Replays a list of kernel calls on the CPU.
[[nodiscard]] std::unique_ptr<ReplayBackend> make_cpu_backend();

}  // namespace kindling::detail
