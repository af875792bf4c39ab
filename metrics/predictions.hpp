#pragma once

#include <cstdint>
#include <optional>

namespace kindling {

/// What a classifier's predictions are. Logits and probabilities cannot be told apart by their values, so they are
/// declared.
enum class Predictions {
  /// Logits `[N, classes, ...]`, of which the highest wins; or integer labels, shaped like the target.
  classes,
  /// One logit per binary target: `[N]`, or `[N, labels, ...]`.
  binary_logits,
  /// One probability per binary target.
  binary_probabilities,
  /// Probabilities `[N, classes, ...]`.
  class_probabilities,
};

/// How the values of the classes, or of several binary targets, are averaged. With one binary target, the result is the
/// value of its positive class.
enum class Averaging {
  /// The mean over the classes that occur as a target or as a prediction.
  macro,
  /// The value computed from the pooled counts of all classes.
  micro,
  /// The mean, weighted by how often each class is the target.
  weighted,
  /// A vector with the value of each class.
  per_class,
};

struct ClassificationOptions {
  Predictions predictions = Predictions::classes;
  /// Samples with this target are left out, and so is the class of that number.
  std::optional<int64_t> ignore_index{};
  /// A binary prediction is positive if its probability is above this.
  double threshold = 0.5;
  /// The number of classes, where the predictions are integer labels.
  std::optional<int64_t> classes{};
};

}  // namespace kindling
