#pragma once

#include <array>
#include <vector>

#include <kindling/engine/optim/detail/rule_optimizer.hpp>

namespace kindling {

struct MuonOptions {
  double lr = 1e-3;
  /// It is decoupled, as under AdamW.
  double weight_decay = 0.1;
  double momentum = 0.95;
  bool nesterov = true;
  /// The Newton-Schulz iterations.
  int64_t ns_steps = 5;
  /// Whether a matrix's step is scaled to the size of AdamW's, so that the same learning rate suits both.
  bool match_rms_adamw = false;
  /// AdamW's, for the parameters that are not matrices.
  std::array<double, 2> betas{0.9, 0.999};
  std::vector<ParameterGroup> groups{};
};

/// Makes the momentum of each matrix nearly orthogonal before it takes a step. Parameters that are not matrices, such
/// as biases and convolution kernels, take AdamW with the same learning rate and weight decay.
class Muon final : public detail::RuleOptimizer {
 public:
  explicit Muon(const NamedTensors& parameters, const MuonOptions& options = {});

 private:
  void update(const Step& step) const override;
  void update_as_adam(const Step& step) const;
  [[nodiscard]] bool updates_rows_separately() const override { return false; }

  MuonOptions options_;
};

}  // namespace kindling
