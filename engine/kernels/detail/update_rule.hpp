#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define KINDLING_ON_HOST_AND_DEVICE __host__ __device__
#else
#define KINDLING_ON_HOST_AND_DEVICE
#endif

namespace kindling::detail {

/// One optimizer step's arithmetic, with all that depends on the step's number worked out.
struct UpdateRule {
  enum class Kind { sgd, adam, adagrad, rms_prop, lion };

  Kind kind;
  float step_size;
  /// This times the weight is added to the gradient.
  float weight_decay = 0;
  /// The weight is first multiplied by this.
  float shrink = 1;
  /// The new gradient's share in each of Adam's moments. For Lion, in the direction and in the momentum.
  float first_share = 0;
  float second_share = 0;
  /// The root of Adam's second moment is multiplied by this.
  float root_scale = 1;
  float eps = 0;
  float momentum = 0;
  bool nesterov = false;
  bool centered = false;
};

/// What an optimizer's rule follows from, besides a group's rate and weight decay, and the step's number.
struct RuleSettings {
  UpdateRule::Kind kind;
  bool decouples_weight_decay = false;
  double first_beta = 0;
  double second_beta = 0;
  double eps = 0;
  double momentum = 0;
  bool nesterov = false;
  double lr_decay = 0;
  /// Whether Adam is RAdam.
  bool rectifies = false;
  bool centered = false;

  /// The first step is number 1.
  [[nodiscard]] KINDLING_ON_HOST_AND_DEVICE UpdateRule at(double lr, double weight_decay, int64_t step) const {
    const auto number = static_cast<double>(step);
    UpdateRule rule{.kind = kind,
                    .step_size = static_cast<float>(lr / (1 + (number - 1) * lr_decay)),
                    .weight_decay = static_cast<float>(decouples_weight_decay ? 0 : weight_decay),
                    .shrink = static_cast<float>(decouples_weight_decay ? 1 - lr * weight_decay : 1),
                    .first_share = static_cast<float>(1 - first_beta),
                    .second_share = static_cast<float>(1 - second_beta),
                    .eps = static_cast<float>(eps),
                    .momentum = static_cast<float>(momentum),
                    .nesterov = nesterov,
                    .centered = centered};
    if (kind == UpdateRule::Kind::adam) correct_adam(rule, lr, number);
    return rule;
  }

  KINDLING_ON_HOST_AND_DEVICE void correct_adam(UpdateRule& rule, double lr, double number) const {
    const double size = lr / (1 - pow(first_beta, number));
    const double correction = 1 - pow(second_beta, number);
    rule.step_size = static_cast<float>(size);
    rule.root_scale = static_cast<float>(1 / sqrt(correction));
    if (!rectifies) return;
    // The paper's rho: how many gradients the second moment stands for, now and in the long run.
    const double limit = 2 / (1 - second_beta) - 1;
    const double rho = limit - 2 * number * (1 - correction) / correction;
    if (rho <= 5) {  // The step follows the mean alone.
      rule.root_scale = 0;
      rule.eps = 1;
      return;
    }
    const double rectifier = (rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho);
    rule.step_size = static_cast<float>(size * sqrt(rectifier * correction));
    rule.root_scale = 1;
  }
};

/// Where a kernel finds the rest. Both addresses are on the device, so that a replay sees their values change.
struct RuleSource {
  /// The steps so far. The kernel counts its own.
  int64_t* count;
  const float* lr;
  double weight_decay;

  bool operator==(const RuleSource&) const = default;
};

/// A contiguous float32 parameter on a device, for a step that updates it by itself. Moments that it lacks are null.
struct DeviceUpdate {
  RuleSource source;
  std::array<float*, 3> moments;
};

/// A contiguous float32 parameter on the CPU, for a step that updates it by itself. Moments that it lacks are null.
struct HostUpdate {
  UpdateRule rule;
  float* weights;
  std::array<float*, 3> moments;
};

}  // namespace kindling::detail
