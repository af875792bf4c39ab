#include <kindling/engine/detail/sync_observer.hpp>

#include <kindling/engine/engine.hpp>

namespace kindling::detail {

void SyncObserver::collect() {
  for (Stall& stall : guard_->take()) open_.back().stalls.push_back(std::move(stall));
}

void SyncObserver::enter(const Engine& /*engine*/, const Activity& activity) {
  if (open_.empty()) {
    guard_ = std::make_unique<SyncGuard>(SyncCheckOptions{OnStall::count, options_.device});
  } else {
    collect();
  }
  open_.push_back({activity});
}

void SyncObserver::leave(const Engine& engine, const Activity& activity, bool failed) {
  collect();
  const std::vector<Stall> stalls = std::move(open_.back().stalls);
  open_.pop_back();
  if (open_.empty()) {
    counts_.unexpected += guard_->counts().unexpected;
    counts_.requested += guard_->counts().requested;
    guard_.reset();
  }
  if (options_.on_stall == OnStall::count) return;
  for (const Stall& stall : stalls) {
    const std::string message = stall.describe(c10::str(activity.describe(), ", at iteration ", engine.iteration()));
    if (options_.on_stall == OnStall::raise && !failed) throw Error(message);
    if (reported_.insert(stall.op + activity.describe()).second) warn(message);
  }
}

}  // namespace kindling::detail
