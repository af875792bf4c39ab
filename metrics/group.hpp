#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include <kindling/engine/engine.hpp>

namespace kindling {

/// Named metrics that are used together: by themselves, or attached to an engine.
class MetricGroup {
 public:
  static constexpr std::string_view name = "metric_group";

  MetricGroup(std::initializer_list<std::pair<std::string, SharedMetric>> metrics) : metrics_(metrics) {
    std::set<std::string> labels;
    for (const auto& each : metrics_) {
      if (!labels.insert(each.first).second) throw InputError("the group has two metrics named \"", each.first, '"');
    }
  }

  /// Adds each metric to the engine under its name.
  void attach(Engine& engine) const {
    for (const auto& [label, metric] : metrics_) engine.add_metric(label, std::shared_ptr<Metric>(metric));
  }

  void reset() const {
    for (const auto& each : metrics_) each.second->reset();
  }
  /// Takes what `Metric::update` takes.
  void update(const Output& output, const Batch& batch = {}) const {
    for (const auto& each : metrics_) each.second->update(output, batch);
  }
  [[nodiscard]] std::map<std::string, Value> compute() const {
    std::map<std::string, Value> values;
    for (const auto& [label, metric] : metrics_) values.emplace(label, metric->compute());
    return values;
  }

 private:
  std::vector<std::pair<std::string, SharedMetric>> metrics_;
};

}  // namespace kindling
