#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <string>

#include <c10/core/Device.h>

namespace kindling::detail {

/// Work on a device that is recorded once and then run again, with one launch for each part.
class Graph {
 public:
  virtual ~Graph() = default;
  /// Records what `work` queues on the current stream, which must not be the default one. None of it runs.
  virtual void capture(const std::function<void()>& work) = 0;
  /// During a capture, and on its thread: ends one part of the graph, and begins the next.
  virtual void split() = 0;
  /// Queues that part on the current stream. The parts must be replayed in their order, from 0.
  virtual void replay(size_t part) = 0;
};

struct MemoryFigures {
  /// Bytes in tensors, now and at their most.
  int64_t allocated;
  int64_t peak;
  /// Bytes that LibTorch holds, with its cache.
  int64_t reserved;
};

/// What LibTorch has no device-generic interface for. This base stands for a build with no accelerator.
class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual bool has_graphs(c10::Device /*device*/) const { return false; }
  /// A graph shares its working memory with `sibling`, if that is not null. Both must be captured on one stream, and a
  /// replay of one may overwrite what the other has made.
  [[nodiscard]] virtual std::unique_ptr<Graph> make_graph(c10::Device /*device*/, const Graph* /*sibling*/) {
    return nullptr;
  }
  /// What native code for that accelerator must have been compiled for.
  [[nodiscard]] virtual std::string architecture(c10::Device device) const {
    return c10::DeviceTypeName(device.type(), true);
  }
  [[nodiscard]] virtual std::optional<MemoryFigures> memory(c10::Device /*device*/) { return std::nullopt; }
  /// The bytes that could still be allocated.
  [[nodiscard]] virtual std::optional<int64_t> free_memory(c10::Device /*device*/) { return std::nullopt; }
  /// Makes LibTorch warn of each wait that it knows of, in the whole process. Returns the setting before.
  virtual bool warn_of_waits(bool /*on*/) { return false; }

  /// Named ranges for an outside profiler.
  [[nodiscard]] virtual bool has_ranges() const { return false; }
  virtual void push_range(const std::string& /*name*/) {}
  virtual void pop_range() {}
};

/// The one that CMake chose, unless a test has put another in its place.
std::unique_ptr<Backend>& backend();

/// A capture holds this alone, since no other thread may touch the device meanwhile. Our threads share it when they do.
inline std::shared_mutex& capture_mutex() {
  static std::shared_mutex mutex;
  return mutex;
}

}  // namespace kindling::detail
