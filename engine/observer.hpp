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
    /// Sending and averaging the gradients, apart from the time spent waiting for other ranks.
    communication,
    /// Waiting for the slowest rank to arrive.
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
  /// Also called when the activity throws, with `failed` set. It may throw only if `failed` is false.
  virtual void leave(const Engine& engine, const Activity& activity, bool failed) = 0;
};

}  // namespace kindling
