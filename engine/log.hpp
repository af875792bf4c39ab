#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <kindling/engine/value.hpp>

namespace kindling {

/// Where in a run something was measured.
struct Stamp {
  int64_t epoch = 0;
  int64_t iteration = 0;
  /// The iteration, but counted on across restarts. Plots use this one.
  int64_t global_step = 0;

  bool operator==(const Stamp&) const = default;
};

struct NamedValue {
  std::string name;
  Value value;
};

/// The values that a logger took at one moment.
struct LogRow {
  /// "epoch" for `epoch_completed`, "iteration" for `iteration_completed`, and otherwise the event's name.
  std::string event{};
  Stamp stamp{};
  std::vector<NamedValue> values{};
};

/// Where a Logger's rows go. Calls come one at a time and in order, but not on the training thread.
class LogSink {
 public:
  virtual ~LogSink() = default;
  virtual void write(const LogRow& row) = 0;
  /// Makes the rows written so far durable.
  virtual void flush() {}
};

}  // namespace kindling
