#pragma once

#include <memory>
#include <string>
#include <vector>

#include <kindling/engine/log.hpp>
#include <kindling/engine/metric/metric.hpp>

namespace kindling::detail {

/// The values that an engine offers by name: its metrics, and what handlers have published.
struct MetricSet {
  struct Entry {
    std::string name;
    std::shared_ptr<Metric> metric;
    Window window;
    bool listed;
    /// Set by a step that has taken over this iteration's update.
    bool updated_by_step = false;
    bool was_read = false;
  };

  void add(Entry entry);
  void publish(Published value);
  /// Resets the metrics of that window, or for Window::run all of them, and forgets what was published.
  void reset(Window ending);
  void note_read(Entry& entry) noexcept {
    entry.was_read = entry.window == Window::since_read;
    has_reads |= entry.was_read;
  }
  /// Begins a new window for the metrics whose last one has been read.
  void reset_those_read();
  [[noreturn]] void throw_unknown(std::string_view name) const;
  [[nodiscard]] StateDict save() const;
  void load(const StateDict& state);
  /// Adds the metrics of such a state to these.
  void merge(const StateDict& state) const;

  std::vector<Entry> metrics;
  std::vector<Published> published;
  bool has_reads = false;
};

}  // namespace kindling::detail
