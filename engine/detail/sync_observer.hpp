#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include <kindling/engine/device/sync_guard.hpp>
#include <kindling/engine/observer.hpp>

namespace kindling::detail {

/// Keeps a SyncGuard over an engine's work, and charges each stall to the step or the handler that caused it.
class SyncObserver final : public Observer {
 public:
  explicit SyncObserver(const SyncCheckOptions& options) : options_(options) {}

  void enter(const Engine& engine, const Activity& activity) override;
  void leave(const Engine& engine, const Activity& activity, bool failed) override;

  [[nodiscard]] SyncCounts counts() const noexcept { return counts_; }

 private:
  struct Open {
    Activity activity;
    std::vector<Stall> stalls{};
  };

  void collect();

  SyncCheckOptions options_;
  std::unique_ptr<SyncGuard> guard_;
  std::vector<Open> open_;
  SyncCounts counts_;
  /// Each operator is reported once for each activity, and not at every iteration.
  std::set<std::string> reported_;
};

}  // namespace kindling::detail
