#pragma once

#include <functional>

namespace kindling {
class Engine;
}

namespace kindling::detail {

/// A handler that a checkpoint must consult. It signs up in `EngineParts::save_participants`.
class SaveParticipant {
 public:
  virtual ~SaveParticipant() = default;

  /// Throws if the run is not fit to be saved. It is called on every rank.
  virtual void check_before_save(Engine& /*engine*/) const {}
  /// Begins to make its own output durable, and returns what waits for that. The checkpoint appears only afterwards.
  [[nodiscard]] virtual std::function<void()> begin_sync() {
    return [] {};
  }
  /// Says that the run was to be resumed, but has no checkpoint, and so starts from the beginning.
  virtual void start_over() {}
};

}  // namespace kindling::detail
