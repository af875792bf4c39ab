// What an Engine's constructor and methods take.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <kindling/engine/device/sync_guard.hpp>
#include <kindling/engine/distributed/process_group.hpp>
#include <kindling/engine/metric/metric.hpp>

namespace kindling {

/// What another call of `run` does after a run has ended: a trainer continues, and an evaluator starts afresh.
enum class Role {
  /// The engine is a trainer if it tracks an optimizer, or was ever given `epochs` or `iterations`. The ready-made
  /// steps and Update set the role themselves.
  inferred,
  trainer,
  evaluator,
};

struct EngineOptions {
  Role role = Role::inferred;
  /// With several ranks, a Loader gives each its share of every batch, and an Update averages the gradients.
  std::shared_ptr<ProcessGroup> group = std::make_shared<ProcessGroup>();
  /// Keeps a SyncGuard over the data source, the step, the metrics and the handlers.
  std::optional<SyncCheckOptions> check_sync{};
  /// If true, the step computes with LibTorch's kernels and not with Kindling's, which are faster and round otherwise.
  /// The fused steps stay. By default it is false, or what the run had whose state is loaded.
  std::optional<bool> exact{};
};

struct MetricOptions {
  /// By default the metric's own, which for most is the epoch.
  std::optional<Window> window{};
  /// Fields to read instead of those that the metric declares.
  std::vector<std::string> inputs{};
  /// Applied to those inputs.
  MetricTransform transform{};
  /// Whether it is among `metric_names()`, and so logged by default.
  bool listed = true;
};

/// Values to be read without waiting. They arrive in a LogRow, in this order and under these names.
struct ReadRequest {
  /// Metrics or published values. One that has seen nothing yet is left out.
  std::vector<std::string> metrics{};
  /// Fields of the step's output.
  std::vector<std::string> outputs{};
  NamedTensors tensors{};
  /// Put before the names of the engine's own metrics, and of the outputs.
  std::string metric_prefix{};
  std::string output_prefix{};
  /// Whether metrics cover only this rank. If not, and there are several ranks, every rank must make the request, and
  /// the call waits.
  bool local = false;
};

}  // namespace kindling
