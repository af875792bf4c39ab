#pragma once

#include <memory>
#include <span>
#include <vector>

#include <kindling/engine/base/model.hpp>

namespace kindling::detail {

/// Whether the model's forward and backward passes run no code of the user's: it is a bundled or an exported model, a
/// stock layer or a Sequential of them, and it has no gradient hook.
[[nodiscard]] bool is_fixed(const Model& model);
/// Whether it spends its time inside the operators, so that a replay on the CPU would only take more memory.
[[nodiscard]] bool is_large(const Model& model);
/// Whether it is fixed, and not large.
[[nodiscard]] bool gains_from_cpu_replay(const Model& model);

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
