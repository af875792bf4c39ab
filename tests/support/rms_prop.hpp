#pragma once

#include <kindling/engine/optim/detail/rule_optimizer.hpp>

namespace test {

/// An optimizer that states nothing but its state and its arithmetic.
class RmsProp final : public kindling::detail::RuleOptimizer {
 public:
  struct Options {
    double lr = 0.1;
    std::vector<kindling::ParameterGroup> groups{};
  };

  RmsProp(const kindling::NamedTensors& parameters, const Options& options)
      : RuleOptimizer(parameters, options.lr, /*weight_decay=*/0, options.groups, {{"square_avg", 1}}) {}

 private:
  void update(const Step& step) const override {
    const at::Tensor& squares = step.moments[0];
    squares.mul_(0.5).addcmul_(step.gradient, step.gradient, 0.5);
    step.weights.sub_(step.gradient.div(squares.sqrt()).mul_(step.lr));
  }
};

}  // namespace test
