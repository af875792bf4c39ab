#pragma once

#include "support/common.hpp"
#include "support/rms_prop.hpp"

namespace test {

/// The norm of the difference over the norm of what was expected, of all the tensors together.
inline double relative_error(const std::vector<at::Tensor>& actual, const std::vector<at::Tensor>& expected) {
  double difference = 0;
  double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const at::Tensor wide = expected[i].detach().to(at::kDouble);
    difference += actual.at(i).detach().to(at::kDouble).sub(wide).square().sum().item<double>();
    size += wide.square().sum().item<double>();
  }
  return std::sqrt(difference / size);
}

inline std::vector<at::Tensor> tensors_of(const kd::Model& model) {
  std::vector<at::Tensor> tensors;
  for (const auto& item : model.tensors()) tensors.push_back(item.tensor);
  return tensors;
}

/// Each bundled loss in turn, by the seed, with random rows that suit it. Inputs may be kept as bytes.
inline std::pair<kd::LossFunction, kd::Dataset> random_task(unsigned seed, const kd::MlpOptions& shape, int64_t rows,
                                                            bool has_bytes) {
  const at::Generator generator = seeded(seed);
  kd::Dataset data;
  data.add(has_bytes
               ? kd::Column{"input", at::randint(256, {rows, shape.inputs}, generator, at::kByte), at::kFloat, 255}
               : kd::Column{"input", at::randn({rows, shape.inputs}, generator)});
  const at::Tensor values = at::randn({rows, shape.outputs}, generator).mul(2);
  data.add({"target", seed % 5 == 4 ? values.argmax(1) : (seed % 5 == 3 ? values.gt(0).to(at::kFloat) : values)});
  return {std::array{kd::loss::mse, kd::loss::l1, kd::loss::huber, kd::loss::bce, kd::loss::cross_entropy}.at(seed % 5),
          data};
}

using OptimizerMaker = std::function<kd::OptimizerRef(const kd::NamedTensors&)>;

template <class Optimizer, class Options>
OptimizerMaker optimizer_with(const Options& options) {
  return [options](const kd::NamedTensors& parameters) { return std::make_shared<Optimizer>(parameters, options); };
}

/// Their eps is large, or else a gradient near zero would make a whole step out of rounding.
inline std::vector<std::pair<std::string, OptimizerMaker>> all_optimizers() {
  return {
      {"sgd", optimizer_with<kd::Sgd>(kd::SgdOptions{.lr = 0.02})},
      {"momentum", optimizer_with<kd::Sgd>(kd::SgdOptions{.lr = 0.005, .momentum = 0.8, .weight_decay = 0.1})},
      {"nesterov", optimizer_with<kd::Sgd>(kd::SgdOptions{.lr = 0.005, .momentum = 0.8, .nesterov = true})},
      {"adam", optimizer_with<kd::Adam>(
                   kd::AdamOptions{.betas = {0.8, 0.9}, .eps = 1e-3, .weight_decay = 0.01, .amsgrad = true})},
      {"adamw",
       optimizer_with<kd::AdamW>(kd::AdamOptions{.eps = 1e-3, .weight_decay = 0.5, .groups = {{"*bias*", 0.003, 0}}})},
      {"rmsprop", optimizer_with<kd::RmsProp>(kd::RmsPropOptions{.lr = 0.0003, .eps = 1e-2, .momentum = 0.5})},
      {"centered",
       optimizer_with<kd::RmsProp>(kd::RmsPropOptions{.lr = 0.0003, .eps = 1e-2, .momentum = 0.5, .centered = true})},
      {"lion", optimizer_with<kd::Lion>(kd::LionOptions{.lr = 1e-5, .weight_decay = 0.5})},
      {"radam", optimizer_with<kd::RAdam>(kd::RAdamOptions{.lr = 0.003, .betas = {0.8, 0.9}, .eps = 1e-3})},
      {"rule", optimizer_with<RmsProp>(RmsProp::Options{.lr = 0.003})},
      {"adagrad", optimizer_with<kd::Adagrad>(
                      kd::AdagradOptions{.lr = 0.003, .lr_decay = 0.01, .initial_accumulator_value = 0.001})},
  };
}

/// Whether the fused kernels can apply that optimizer's update themselves, which the recommender's step needs.
inline bool has_fused_rule(const std::string& name) { return name != "rule"; }

}  // namespace test
