#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include <c10/core/Device.h>

namespace kindling::detail {

/// A part of a step that keeps state on the host. A replay runs none of the step's C++ code, so it tells such parts.
class Replayable {
 public:
  using Counters = std::array<int64_t, 5>;

  virtual ~Replayable() = default;

  /// Why its work cannot be replayed, if it cannot.
  [[nodiscard]] virtual std::optional<std::string> replay_obstacle() const = 0;
  /// Gets ready for a step that may be recorded or replayed. It returns the step's phase, a number that is equal for
  /// steps in which this part does the same work. Each phase is recorded on its own.
  [[nodiscard]] virtual uint64_t begin_phase() { return 0; }
  /// It changes when the part has replaced tensors that a recording would use.
  [[nodiscard]] virtual int64_t replay_version() const { return 0; }
  /// What it counts on the host, if anything. Each replay adds the increase that was seen during the recording.
  [[nodiscard]] virtual std::optional<Counters> replay_counters() const { return std::nullopt; }
  /// Notes that its work has been done on `device` without it, and that its counters have changed by `increase`.
  virtual void note_replay(const Counters& /*increase*/, c10::Device /*device*/) {}
};

}  // namespace kindling::detail
