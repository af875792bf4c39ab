#pragma once

#include <array>
#include <vector>

#include <kindling/engine/optim/detail/rule_optimizer.hpp>

namespace kindling {

struct LionOptions {
  double lr = 1e-4;
  /// The momentum's share in the direction, and its decay rate.
  std::array<double, 2> betas{0.9, 0.99};
  /// It is decoupled, as under AdamW.
  double weight_decay = 0;
  std::vector<ParameterGroup> groups{};
};

/// Moves each weight by the learning rate, in the direction of its momentum's sign (Chen and others, 2023). It wants a
/// learning rate 3 to 10 times smaller than AdamW's, and a weight decay that many times larger.
class Lion final : public detail::RuleOptimizer {
 public:
  explicit Lion(const NamedTensors& parameters, const LionOptions& options = {});

 private:
  void update(const Step& step) const override;
  [[nodiscard]] std::optional<detail::RuleSettings> rule_settings() const override;

  LionOptions options_;
};

}  // namespace kindling
