#pragma once

#include <vector>

#include <kindling/engine/optim/fused_optimizer.hpp>

namespace kindling::detail {

/// The base of an optimizer that is written once, in tensor operators. A subclass names its state in the constructor
/// and gives `update`. Groups, saving, sparse gradients, skipped steps and replay come from the base.
class RuleOptimizer : public FusedOptimizer {
 protected:
  /// One parameter's step. For a sparse gradient, the tensors are just the rows that it touches.
  struct Step {
    at::Tensor weights;
    at::Tensor gradient;
    /// In the order in which the constructor named them.
    std::vector<at::Tensor> moments;
    /// These two are 0-dim tensors on the device, so that a replay sees them change. The first step is number 1.
    at::Tensor number;
    at::Tensor lr;
    double weight_decay;
  };

  using FusedOptimizer::FusedOptimizer;

  /// Changes the weights and the moments in place, and leaves the gradient as it is. It must not read a value.
  virtual void update(const Step& step) const = 0;

 private:
  void apply(const Call& call) const final;
};

}  // namespace kindling::detail
