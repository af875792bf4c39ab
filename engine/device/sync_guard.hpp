#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <c10/core/Device.h>

namespace kindling {

enum class OnStall { warn, raise, count };

struct SyncCheckOptions {
  OnStall on_stall = OnStall::warn;
  /// Where the work runs. On the CPU, every tensor is treated as if it were on a GPU. By default, what "auto" chooses.
  std::optional<c10::Device> device{};
};

/// A call that would make the host wait for a GPU.
struct Stall {
  std::string op;
  std::string remedy;

  /// `place` is empty, or like "the step, at iteration 3".
  [[nodiscard]] std::string describe(const std::string& place = {}) const;
};

struct SyncCounts {
  int64_t unexpected = 0;
  /// Reads by `compute()`, by saving state, and under AllowSync.
  int64_t requested = 0;
};

namespace detail {
class StallWatcher;
}

/// Watches this thread for calls that would stall a GPU, and needs no GPU to do so. It reports them at the end of its
/// scope. docs/gpu.md lists what it cannot see.
class SyncGuard {
 public:
  explicit SyncGuard(const SyncCheckOptions& options = {});
  SyncGuard(const SyncGuard&) = delete;
  SyncGuard& operator=(const SyncGuard&) = delete;
  /// With OnStall::raise it throws, unless another exception is on its way.
  ~SyncGuard() noexcept(false);

  /// Hands over the stalls found since the last call, which then are not reported.
  [[nodiscard]] std::vector<Stall> take();
  [[nodiscard]] SyncCounts counts() const;

 private:
  OnStall on_stall_;
  int exceptions_;
  std::unique_ptr<detail::StallWatcher> watcher_;
};

namespace detail {

/// Marks work on tensors that stay on the host even in a GPU run. A guard on the CPU would otherwise flag that work.
class HostWork {
 public:
  HostWork() noexcept;
  HostWork(const HostWork&) = delete;
  HostWork& operator=(const HostWork&) = delete;
  ~HostWork();
};

}  // namespace detail

/// Marks the reads in its scope as deliberate. A guard counts the scope as one requested read.
class AllowSync {
 public:
  AllowSync() noexcept;

 private:
  detail::HostWork unwatched_;
};

}  // namespace kindling
