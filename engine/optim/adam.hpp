#pragma once

#include <array>
#include <vector>

#include <kindling/engine/optim/bundled_optimizer.hpp>

namespace kindling {

struct AdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  /// By default 0 for Adam, and 0.01 for AdamW.
  std::optional<double> weight_decay{};
  bool amsgrad = false;
  std::vector<ParameterGroup> groups{};
};

class Adam : public detail::BundledOptimizer {
 public:
  explicit Adam(const NamedTensors& parameters, const AdamOptions& options = {}) : Adam(parameters, options, false) {}

 protected:
  Adam(const NamedTensors& parameters, const AdamOptions& options, bool decoupled);

 private:
  void apply(const Call& call) const final;
  [[nodiscard]] std::optional<detail::RuleSettings> rule_settings() const final;

  AdamOptions options_;
  bool decoupled_;
};

/// Adam with decoupled weight decay.
class AdamW final : public Adam {
 public:
  explicit AdamW(const NamedTensors& parameters, const AdamOptions& options = {}) : Adam(parameters, options, true) {}
};

}  // namespace kindling
