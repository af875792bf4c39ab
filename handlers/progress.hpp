#pragma once

#include <chrono>
#include <iosfwd>
#include <memory>
#include <optional>

#include <kindling/engine/engine.hpp>

namespace kindling {

struct ProgressOptions {
  /// Borrowed. By default, stderr.
  std::ostream* stream = nullptr;
  /// Whether to redraw a bar in place, rather than print plain lines. By default there is a bar if the stream is stderr
  /// and stderr is a terminal.
  std::optional<bool> bar{};
  /// The time between two updates within an epoch. By default 0.1 s for a bar, and 10 s for lines.
  std::optional<std::chrono::duration<double>> period{};
};

/// Shows the position, the engine's metrics, the rate and the time left, and a lasting line for each epoch. It never
/// waits for the device, and prints from a thread of its own.
class Progress : public Borrowable {
 public:
  static constexpr std::string_view name = "progress";

  explicit Progress(ProgressOptions options = {});

  void attach(Engine& engine);

 private:
  class Display;

  std::shared_ptr<Display> display_;
};

}  // namespace kindling
