#pragma once

#include <vector>

#include <kindling/engine/optim/bundled_optimizer.hpp>

namespace kindling {

struct AdagradOptions {
  double lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
  std::vector<ParameterGroup> groups{};
};

class Adagrad final : public detail::BundledOptimizer {
 public:
  explicit Adagrad(const NamedTensors& parameters, const AdagradOptions& options = {});

 private:
  void apply(const Call& call) const override;
  [[nodiscard]] std::optional<detail::RuleSettings> rule_settings() const override;

  AdagradOptions options_;
};

}  // namespace kindling
