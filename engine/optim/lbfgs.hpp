#pragma once

#include <functional>
#include <memory>

#include <kindling/engine/optim/optimizer.hpp>

namespace kindling {

struct LbfgsOptions {
  double lr = 1;
  /// The most iterations in one step.
  int64_t max_iter = 20;
  /// How many earlier iterations estimate the curvature. Each takes twice the memory of the parameters.
  int64_t history_size = 100;
  /// Whether each iteration searches for a step length that meets the strong Wolfe conditions.
  bool line_search = true;
  /// A step ends early once no element of the gradient is above the first, or the loss or the weights change by less
  /// than the second.
  double tolerance_grad = 1e-7;
  double tolerance_change = 1e-9;
};

/// LibTorch's L-BFGS, with state that a checkpoint can hold. It suits a smooth loss over the whole data set, as that of
/// a physics-informed network. It reads each loss on the host, so it cannot be replayed, and it is for one rank.
class Lbfgs final : public Optimizer {
 public:
  explicit Lbfgs(NamedTensors parameters, const LbfgsOptions& options = {});

  /// Takes a step. It calls `loss` several times, and runs the backward pass itself. Returns the loss before the step.
  at::Tensor step(const std::function<at::Tensor()>& loss);
  /// These two throw, since one gradient is not enough for a step.
  void step() override;
  void step_unless(const at::Tensor& /*skip*/) override { step(); }

  [[nodiscard]] const NamedTensors& parameters() const override { return parameters_; }
  [[nodiscard]] size_t groups() const override { return 1; }
  [[nodiscard]] StateDict save() const override;
  void load(const StateDict& saved) override;

 private:
  [[nodiscard]] double group_lr(size_t group) const override;
  void set_group_lr(size_t group, double lr) override;

  NamedTensors parameters_;
  std::shared_ptr<torch::optim::Optimizer> stock_;
};

}  // namespace kindling
