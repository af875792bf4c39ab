#pragma once

#include <cmath>
#include <vector>

#include <kindling/engine/optim/bundled_optimizer.hpp>

namespace kindling::detail {

/// The base of an optimizer that is written in tensor operators. A subclass names its state in the constructor
/// and gives `update`. Groups, saving, sparse gradients, skipped steps and replay come from the base. If it also gives
/// `rule_settings`, one kernel takes the place of the operators for float32 on the CPU.
class RuleOptimizer : public BundledOptimizer {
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
    /// This parameter's part of each of `factors`.
    std::vector<at::Tensor> factors{};

    /// The gradient plus `weight_decay` times the weights.
    [[nodiscard]] at::Tensor gradient_with_decay() const {
      return weight_decay == 0 ? gradient : gradient.add(weights, weight_decay);
    }
    /// Decoupled weight decay: multiplies the weights by 1 - lr * weight_decay.
    void shrink_weights() const {
      if (weight_decay != 0) weights.mul_(lr.mul(-weight_decay).add_(1));
    }
    /// 1 - beta^number, in float64, which corrects a moment that has started at 0.
    [[nodiscard]] at::Tensor bias_correction(double beta) const {
      return number.to(at::kDouble).mul(std::log(beta)).expm1_().neg_();
    }
  };

  using BundledOptimizer::BundledOptimizer;

  /// Changes the weights and the moments in place, and leaves the gradient as it is. It must not read a value.
  virtual void update(const Step& step) const = 0;
  /// Optional: what follows from the number and the rate alone, for all parameters at once. This step has no other
  /// tensors, and its `number` is a vector.
  [[nodiscard]] virtual std::vector<at::Tensor> factors(const Step& /*steps*/) const { return {}; }

 private:
  void apply(const Call& call) const final;
};

}  // namespace kindling::detail
