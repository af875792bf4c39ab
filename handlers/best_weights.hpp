#pragma once

#include <optional>

#include <kindling/engine/engine.hpp>
#include <kindling/engine/monitor.hpp>

namespace kindling {

/// Keeps a copy of the weights from when a metric was at its best. The copy is on their device, and is saved with the
/// run.
class BestWeights : public Borrowable {
 public:
  static constexpr std::string_view name = "best_weights";

  /// If `weights` is empty, it keeps the weights of the engine's tracked models.
  explicit BestWeights(MonitorOptions monitor = {}, NamedTensors weights = {});

  void attach(Engine& engine);

  /// When the metric was at its best. Nothing until it has had a value other than NaN.
  [[nodiscard]] const std::optional<Stamp>& stamp() const noexcept { return stamp_; }
  [[nodiscard]] std::optional<double> score() const noexcept { return monitor_.best(); }
  [[nodiscard]] const NamedTensors& weights() const noexcept { return copy_.tensors(); }
  /// Restores the best weights, if there are any.
  void restore();

  [[nodiscard]] StateDict save() const;
  void load(const StateDict& state);

 private:
  [[nodiscard]] NamedTensors live_weights() const;

  Monitor monitor_;
  NamedTensors given_;
  detail::Ref<Engine> engine_;
  StateDict copy_;
  std::optional<Stamp> stamp_;
};

}  // namespace kindling
