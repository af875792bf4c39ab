#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <kindling/engine/base/state_dict.hpp>
#include <kindling/engine/base/value.hpp>

namespace kindling {

/// Where in a run something was measured.
struct Stamp {
  int64_t epoch = 0;
  int64_t iteration = 0;
  /// Like the iteration, but not reset by a restart. Plots use this one.
  int64_t global_step = 0;

  bool operator==(const Stamp&) const = default;
  [[nodiscard]] StateDict save() const;
  void load(const StateDict& state);
};

enum class Status { idle, running, completed, terminated, interrupted, failed };

/// A value that a handler has published, such as "val/loss", and when.
struct Published {
  std::string name;
  Value value;
  Stamp stamp;
  Goal goal = Goal::minimize;
};

struct NamedValue {
  std::string name;
  Value value;
};

/// The finite elements of a tensor, in bins of equal width from `min` to `max`.
struct Histogram {
  std::string name;
  double min = 0;
  double max = 0;
  double sum = 0;
  double sum_of_squares = 0;
  std::vector<double> counts{};
};

struct NamedText {
  std::string name;
  std::string text;
};

/// What a logger took at one moment.
struct LogRow {
  /// "epoch" for `epoch_completed`, "iteration" for `iteration_completed`, and otherwise the event's name.
  std::string event{};
  Stamp stamp{};
  std::vector<NamedValue> values{};
  std::vector<Histogram> histograms{};
  /// Each is uint8 of shape [height, width, channels], with 1, 3 or 4 channels.
  std::vector<NamedTensor> images{};
  std::vector<NamedText> texts{};
};

/// The point at which a run starts or continues its log.
struct LogStart {
  /// Where the run stands. New rows are at this step or later.
  Stamp stamp{};
  /// Whether the run is resumed, so that anything an earlier attempt logged beyond this point must be discarded.
  bool resumes = false;
  /// For a resumed run: what the sink saved there. It is empty if the run starts over. What the destination
  /// holds may then be another run's, so the sink must not erase it.
  StateDict saved{};
};

/// Where a Logger's rows go. Calls come one at a time and in order. Only `save` is called on the training thread. A
/// sink must not touch its destination before `begin`.
class LogSink {
 public:
  virtual ~LogSink() = default;

  /// A run begins, or goes on after `end`.
  virtual void begin(const LogStart& /*start*/) {}
  virtual void write(const LogRow& row) = 0;
  /// No further row is waiting. A sink that has held rows back, to write many at once, should pass them on.
  virtual void pause() {}
  /// Makes the rows written so far durable. A checkpoint waits for this.
  virtual void flush() {}
  /// What `begin` needs to rewind the log to this moment.
  [[nodiscard]] virtual StateDict save() const { return {}; }
  /// The run has stopped. `flush` follows.
  virtual void end(Status /*status*/) {}
};

/// A row's values as single numbers. A tensor of up to 1,000 elements gives "NAME/0", "NAME/1" and so on, or "NAME/0/0"
/// with two dimensions. A larger tensor is left out.
[[nodiscard]] std::vector<std::pair<std::string, double>> numbers_of(const LogRow& row);

}  // namespace kindling
