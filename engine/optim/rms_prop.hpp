#pragma once

#include <vector>

#include <kindling/engine/optim/detail/rule_optimizer.hpp>

namespace kindling {

struct RmsPropOptions {
  double lr = 1e-2;
  /// The decay rate of the mean square.
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  /// Whether to divide by the gradient's standard deviation instead.
  bool centered = false;
  std::vector<ParameterGroup> groups{};
};

/// Divides the gradient by the root of its running mean square.
class RmsProp final : public detail::RuleOptimizer {
 public:
  explicit RmsProp(const NamedTensors& parameters, const RmsPropOptions& options = {});

 private:
  void update(const Step& step) const override;
  [[nodiscard]] std::optional<detail::RuleSettings> rule_settings() const override;
  static std::vector<Moment> moments_for(const RmsPropOptions& options);

  RmsPropOptions options_;
};

}  // namespace kindling
