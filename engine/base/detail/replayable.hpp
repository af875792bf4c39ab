#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <c10/core/Device.h>

namespace kindling::detail {

/// A part of a step that keeps state on the host. A replay runs none of the step's C++ code, so it tells such parts.
class Replayable {
 public:
  virtual ~Replayable() = default;

  /// Why its work cannot be replayed, if it cannot.
  [[nodiscard]] virtual std::optional<std::string> replay_obstacle() const = 0;
  /// What it counts on the host. The increase during the recording is taken back, and added at each replay.
  [[nodiscard]] virtual int64_t replay_counter() const { return 0; }
  /// Notes that its work has been done on `device` without it, and that the counter has changed by `increase`.
  virtual void note_replay(int64_t /*increase*/, c10::Device /*device*/) {}
};

}  // namespace kindling::detail
