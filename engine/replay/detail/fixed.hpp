#pragma once

#include <memory>
#include <span>
#include <vector>

#include <kindling/engine/base/model.hpp>

namespace kindling {
class Metric;
class Optimizer;
}  // namespace kindling

namespace kindling::detail {

// A part of a step is fixed if it runs no code of the user's, which might branch on the host unseen by a replay.

/// A bundled or an exported model, a stock layer or a Sequential of them, with no gradient hook.
[[nodiscard]] bool is_fixed(const Model& model);
/// A bundled optimizer.
[[nodiscard]] bool is_fixed(const Optimizer& optimizer);
/// A bundled metric, with no transform of the user's.
[[nodiscard]] bool is_fixed(const Metric& metric);

[[nodiscard]] bool has_gradient_hook(const at::Tensor& weight);
/// Whether the model spends its time inside the operators, so that a replay on the CPU would only take more memory.
[[nodiscard]] bool is_large(const Model& model);

/// Notices any change to the stock layers among some modules and their submodules: to an option, to the tensor that a
/// member names, or to the list of a Sequential. It is cheap enough to be asked at every step.
class LayerSettings {
 public:
  explicit LayerSettings(const std::vector<std::shared_ptr<torch::nn::Module>>& modules);
  [[nodiscard]] bool unchanged() const;

 private:
  struct Memory {
    std::span<const std::byte> live;
    std::vector<std::byte> copy;
  };

  void watch(std::span<const std::byte> bytes);
  void watch_layer(const std::shared_ptr<torch::nn::Module>& module);

  std::vector<std::shared_ptr<torch::nn::Module>> layers_;
  std::vector<Memory> memory_;
};

}  // namespace kindling::detail
