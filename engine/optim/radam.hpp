#pragma once

#include <array>
#include <vector>

#include <kindling/engine/optim/detail/rule_optimizer.hpp>

namespace kindling {

struct RAdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  /// Whether the weights decay as under AdamW, and not through the gradient.
  bool decoupled_weight_decay = false;
  std::vector<ParameterGroup> groups{};
};

/// Rectified Adam, which needs no warm-up: it adapts its steps only as far as its second moment can be trusted.
class RAdam final : public detail::RuleOptimizer {
 public:
  explicit RAdam(const NamedTensors& parameters, const RAdamOptions& options = {});

 private:
  void update(const Step& step) const override;
  [[nodiscard]] std::optional<detail::RuleSettings> rule_settings() const override;
  [[nodiscard]] std::vector<at::Tensor> factors(const Step& steps) const override;

  RAdamOptions options_;
};

}  // namespace kindling
