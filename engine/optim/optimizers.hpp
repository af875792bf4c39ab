#pragma once

#include <array>
#include <vector>

#include <kindling/engine/optim/fused_optimizer.hpp>

/// Optimizers on LibTorch's fused kernels. Their arithmetic and their defaults are those of Python's `torch.optim`.
namespace kindling {

struct SgdOptions {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
  std::vector<ParameterGroup> groups{};
};

class Sgd final : public detail::FusedOptimizer {
 public:
  explicit Sgd(const NamedTensors& parameters, const SgdOptions& options = {});

 private:
  void apply(const Call& call) const override;
  [[nodiscard]] detail::UpdateRule rule(double lr, double weight_decay, int64_t step) const override;

  SgdOptions options_;
};

struct AdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  /// By default 0 for Adam, and 0.01 for AdamW.
  std::optional<double> weight_decay{};
  bool amsgrad = false;
  std::vector<ParameterGroup> groups{};
};

class Adam : public detail::FusedOptimizer {
 public:
  explicit Adam(const NamedTensors& parameters, const AdamOptions& options = {}) : Adam(parameters, options, false) {}

 protected:
  Adam(const NamedTensors& parameters, const AdamOptions& options, bool decoupled);

 private:
  void apply(const Call& call) const final;
  [[nodiscard]] detail::UpdateRule rule(double lr, double weight_decay, int64_t step) const final;

  AdamOptions options_;
  bool decoupled_;
};

/// Adam with decoupled weight decay.
class AdamW final : public Adam {
 public:
  explicit AdamW(const NamedTensors& parameters, const AdamOptions& options = {}) : Adam(parameters, options, true) {}
};

struct AdagradOptions {
  double lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
  std::vector<ParameterGroup> groups{};
};

class Adagrad final : public detail::FusedOptimizer {
 public:
  explicit Adagrad(const NamedTensors& parameters, const AdagradOptions& options = {});

 private:
  void apply(const Call& call) const override;
  [[nodiscard]] detail::UpdateRule rule(double lr, double weight_decay, int64_t step) const override;

  AdagradOptions options_;
};

}  // namespace kindling
