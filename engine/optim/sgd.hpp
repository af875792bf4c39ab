#pragma once

#include <vector>

#include <kindling/engine/optim/bundled_optimizer.hpp>

namespace kindling {

struct SgdOptions {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
  std::vector<ParameterGroup> groups{};
};

class Sgd final : public detail::BundledOptimizer {
 public:
  explicit Sgd(const NamedTensors& parameters, const SgdOptions& options = {});

 private:
  void apply(const Call& call) const override;
  [[nodiscard]] std::optional<detail::RuleSettings> rule_settings() const override;

  SgdOptions options_;
};

}  // namespace kindling
