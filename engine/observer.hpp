#pragma once

#include <string>
#include <string_view>

namespace kindling {

class Engine;

/// One piece of an engine's work.
struct Activity {
  enum class Kind {
    fetch,
    step,
    metric,
    handler,
    /// What is left of averaging the gradients, once every rank has them.
    communication,
    /// Until the slowest rank is there.
    waiting,
  };

  Kind kind;
  /// The metric's or the handler's name.
  std::string_view name{};
  /// The event that a handler is running for.
  std::string_view event{};

  /// Such as `the step` or `handler "progress" of iteration_completed`.
  [[nodiscard]] std::string describe() const;
};

/// Watches an engine work, for tools such as the sync guard. Activities nest when a handler fires an event.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void enter(const Engine& engine, const Activity& activity) = 0;
  /// Also called when the activity throws, with `failed` set; it may throw by itself only otherwise.
  virtual void leave(const Engine& engine, const Activity& activity, bool failed) = 0;
};

}  // namespace kindling
