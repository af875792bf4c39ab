#pragma once

#include <cstdint>
#include <vector>

#include <kindling/engine/base/activation.hpp>
#include <kindling/engine/base/model.hpp>

namespace kindling {

struct MlpOptions {
  int64_t inputs;
  /// The widths of the hidden layers.
  std::vector<int64_t> hidden{};
  int64_t outputs;
  Activation activation = Activation::relu;
  /// The probability of dropout after each activation.
  double dropout = 0;
};

/// A multilayer perceptron, which flattens each sample of "input". Its tensors are named as Python's
/// `nn.Sequential(Linear, ReLU, Linear, ...)` names them; dropout takes an index only when it is above zero.
[[nodiscard]] Model mlp(const MlpOptions& options);

}  // namespace kindling
