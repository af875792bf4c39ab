#pragma once

#include <csignal>

#include <kindling/engine/engine.hpp>

namespace kindling {

/// While this object exists, SIGINT, SIGTERM and SIGHUP interrupt an engine, which lets a Checkpoint save the run.
/// SIGHUP is left alone if it is ignored, as under nohup, or has a handler. Further signals change nothing, except that
/// a SIGINT a second or more after the first one ends the process. A process can have only one such object at a time.
class InterruptOnSignal {
 public:
  /// The engine must outlive it.
  explicit InterruptOnSignal(Engine& engine);
  InterruptOnSignal(const InterruptOnSignal&) = delete;
  InterruptOnSignal& operator=(const InterruptOnSignal&) = delete;
  /// Puts the earlier signal handlers back.
  ~InterruptOnSignal();

  /// The first signal that came, or 0.
  [[nodiscard]] int signal() const noexcept;

 private:
  struct sigaction earlier_interrupt_{};
  struct sigaction earlier_terminate_{};
  struct sigaction earlier_hang_up_{};
};

}  // namespace kindling
