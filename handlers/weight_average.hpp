#pragma once

#include <memory>
#include <vector>

#include <kindling/engine/engine.hpp>

namespace kindling {

struct WeightAverageOptions {
  /// The old average's share at each update. The first update copies the weights.
  double decay = 0.999;
  /// Whether update n, counted from 0, has a decay of at most (1 + n) / (10 + n), so that the first weights soon fade.
  bool ramp_up = true;
};

/// An exponential moving average of a model's parameters, updated on their device after each optimizer step.
class WeightAverage : public Borrowable {
 public:
  static constexpr std::string_view name = "weight_average";

  /// The model must be on its device by now.
  explicit WeightAverage(const Model& model, const WeightAverageOptions& options = {});

  /// Updates the average after each optimizer step of the engine's Updates, or after each iteration if it has no
  /// Update.
  void attach(Engine& trainer);
  /// Has the model hold the average whenever `evaluator` runs, until its last handler has run.
  Handle use_in(Engine& evaluator);
  /// Has the model hold the average until the result goes out of scope.
  ScopedHandle swap_in() { return put_average_in(); }
  /// Updates the average once, for use without an engine.
  void update();

  /// The averaged parameters and the model's own buffers, under the model's names.
  [[nodiscard]] const NamedTensors& weights() const noexcept { return weights_; }

  [[nodiscard]] StateDict save() const;
  void load(const StateDict& state);

 private:
  /// The handle puts the weights back.
  [[nodiscard]] Handle put_average_in();
  [[nodiscard]] Handle restorer() const;

  Model model_;
  WeightAverageOptions options_;
  std::vector<at::Tensor> parameters_;
  std::vector<at::Tensor> averages_;
  NamedTensors weights_;
  /// The model's own parameters, while it holds the average. A scope may outlive this object, and so shares them.
  std::shared_ptr<std::vector<at::Tensor>> set_aside_ = std::make_shared<std::vector<at::Tensor>>();
  int64_t updates_ = 0;
  int64_t steps_seen_ = 0;
};

}  // namespace kindling
