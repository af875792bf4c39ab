#pragma once

#include <chrono>
#include <memory>
#include <utility>
#include <vector>

#include <c10/util/ScopeExit.h>

#include <kindling/engine/base/state_dict.hpp>
#include <kindling/engine/detail/observers.hpp>
#include <kindling/engine/events.hpp>
#include <kindling/engine/handle.hpp>

namespace kindling::detail {

/// An engine's handlers, in the order they run, and how often each event has fired.
class HandlerTable : public std::enable_shared_from_this<HandlerTable> {
 public:
  using Function = std::function<void(Engine&)>;

  struct Handler {
    Function function;
    HandlerOptions options;
    /// The attached object that `function` refers to, kept alive through a firing in which it is removed.
    std::shared_ptr<void> owner{};
    /// Set for a borrowed object's handlers, which lapse with it.
    std::optional<std::weak_ptr<void>> lifetime{};
    /// Whether a wall-clock filter decides when it runs.
    bool timed = false;
    bool removed = false;
  };

  HandlerTable();

  Handle add(const Trigger& trigger, Handler handler);

  /// Counts a firing, and returns whether any handler listens for it.
  bool count(const Event& event) {
    Slot& found = slot(event);
    ++found.firings;
    return found.entries != nullptr;
  }

  /// Calls `run` with each handler, from stage `from` on, whose filters pass the latest firing, until it returns false.
  template <class Run>
  C10_ALWAYS_INLINE void for_each_due(const Event& event, Stage from, Engine& engine, const Run& run) {
    // Changes replace the list, so this firing goes on over the one it began with.
    const std::vector<Entry>* entries = slot(event).entries.get();
    if (entries == nullptr) return;
    ++firings_under_way_;
    const auto done = c10::make_scope_exit([this] {
      if (--firings_under_way_ == 0 && !replaced_.empty()) std::exchange(replaced_, {});
    });
    const int64_t firing = slot(event).firings;
    for (const Entry& entry : *entries) {
      const Handler& handler = *entry.handler;
      if (handler.removed || handler.options.stage < from) continue;
      if (handler.lifetime && handler.lifetime->expired()) continue;
      if (entry.filtered &&
          !passes(entry, firing, engine, /*again=*/handler.options.stage == from && from != Stage::step))
        continue;
      if (!run(handler)) return;
    }
  }

  /// Forgets the firings within a run. Those of `started`, `completed` and the like count runs, and go on.
  void reset_counts();
  [[nodiscard]] StateDict save() const;
  void load(const StateDict& state);

 private:
  struct Condition {
    Filter filter;
    std::optional<std::chrono::steady_clock::time_point> last_run{};
  };
  struct Entry {
    std::shared_ptr<Handler> handler;
    std::vector<std::shared_ptr<Condition>> any_of{};
    bool filtered = true;
  };
  struct Slot {
    std::string_view name;
    int64_t firings = 0;
    std::unique_ptr<const std::vector<Entry>> entries;
  };

  Slot& slot(const Event& event) {
    const bool is_built_in = event.id() < BuiltInEvents::names.size();
    if (!is_built_in && (event.id() >= slots_.size() || slots_[event.id()].name.empty())) [[unlikely]]
      add_slot(event);
    return slots_[event.id()];
  }
  void add_slot(const Event& event);
  void replace(Slot& slot, std::vector<Entry> entries);
  /// `again` is for a postponed firing, whose wall-clock period has been used up already.
  static bool passes(const Entry& entry, int64_t firing, Engine& engine, bool again);
  void remove(Handler& handler);

  std::vector<Slot> slots_;
  /// Lists that a firing may still be going through.
  std::vector<std::unique_ptr<const std::vector<Entry>>> replaced_;
  int firings_under_way_ = 0;
  int64_t added_ = 0;
};

}  // namespace kindling::detail
