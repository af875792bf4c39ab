#include <kindling/engine/fused/dense_step.hpp>

#include <kindling/engine/fused/detail/dense_steps.hpp>

namespace kindling {
namespace {

void require_fitting_layers(const DenseStack& stack) {
  if (stack.layers.empty() || stack.layers.back().activation || !stack.layers.back().stages.empty())
    throw NotFused("the model does not end in a dense layer");
  const auto require_fit = [](bool fits) {
    if (!fits) throw NotFused("the layers' sizes do not fit together");
  };
  std::optional<int64_t> width;
  const auto is_per_output = [&](const at::Tensor& each) { return !each.defined() || each.numel() == width; };
  for (const DenseLayer& layer : stack.layers) {
    require_fit(layer.weight.dim() == 2 && layer.weight.numel() > 0 && (!width || layer.weight.size(1) == width));
    width = layer.weight.size(0);
    require_fit(is_per_output(layer.bias));
    for (const auto& stage : layer.stages) {
      const auto* norm = std::get_if<DenseNorm>(&stage);
      if (norm == nullptr) continue;
      if (!(static_cast<float>(norm->epsilon) > 0)) throw NotFused("a LayerNorm's epsilon is not above 0");
      require_fit(is_per_output(norm->weight) && is_per_output(norm->bias));
    }
  }
}

}  // namespace

std::vector<at::Tensor> detail::parameters_of(const DenseStack& stack) {
  std::vector<at::Tensor> parameters;
  for (const DenseLayer& layer : stack.layers) {
    parameters.push_back(layer.weight);
    parameters.push_back(layer.bias);
    for (const auto& stage : layer.stages) {
      if (const auto* norm = std::get_if<DenseNorm>(&stage))
        parameters.insert(parameters.end(), {norm->weight, norm->bias});
    }
  }
  std::erase_if(parameters, [](const at::Tensor& each) { return !each.defined(); });
  return parameters;
}

std::unique_ptr<FusedStep> dense_step(DenseStack stack, const LossFunction& loss, Update& update) {
  require_fitting_layers(stack);
  const auto make = stack.layers.front().weight.is_cpu() ? detail::cpu_dense_step : detail::cuda_dense_step;
  return make(std::move(stack), loss, update);
}

}  // namespace kindling
