#pragma once

#include <array>

namespace kindling::detail {

/// One optimizer step's arithmetic, with all that depends on the step's number worked out.
struct UpdateRule {
  enum class Kind { sgd, adam, adagrad };

  Kind kind;
  float step_size;
  /// This times the weight is added to the gradient.
  float weight_decay = 0;
  /// The weight is first multiplied by this.
  float shrink = 1;
  /// The new gradient's share in each of Adam's moments.
  float first_share = 0;
  float second_share = 0;
  /// The root of Adam's second moment is multiplied by this.
  float root_scale = 1;
  float eps = 0;
  float momentum = 0;
  bool nesterov = false;
};

/// A contiguous float32 parameter on the CPU, for a step that updates it by itself. Moments that it lacks are null.
struct HostUpdate {
  UpdateRule rule;
  float* weights;
  std::array<float*, 3> moments;
};

}  // namespace kindling::detail
