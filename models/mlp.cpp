#include <kindling/models/mlp.hpp>

#include <torch/nn/modules/linear.h>

#include <kindling/engine/base/detail/require.hpp>
#include <kindling/engine/fused/dense_step.hpp>

namespace kindling {
namespace {

class Mlp : public torch::nn::Module, public OffersFusedStep, public detail::FixedForward {
 public:
  explicit Mlp(const MlpOptions& options) : Module("kindling::Mlp"), options_(options) {
    detail::require_at_least("inputs", options.inputs, 1);
    detail::require_fraction("dropout", options.dropout);
    std::vector<int64_t> widths = options.hidden;
    widths.push_back(options.outputs);
    const size_t modules_per_layer = options.dropout > 0 ? 3 : 2;
    int64_t inputs = options.inputs;
    for (const int64_t width : widths) {
      detail::require_at_least("a layer's width", width, 1);
      const std::string index = std::to_string(modules_per_layer * layers_.size());
      layers_.emplace_back(register_module(index, torch::nn::Linear(std::exchange(inputs, width), width)));
    }
  }

  at::Tensor forward(at::Tensor x) {
    if (x.dim() == 0 || x.numel() != x.size(0) * options_.inputs) {
      throw InputError("the mlp takes ", options_.inputs, " values per sample, but its input has shape ", x.sizes());
    }
    if (x.dim() != 2) x = x.reshape({-1, options_.inputs});
    for (size_t i = 0; i + 1 < layers_.size(); ++i) {
      x = activate(layers_[i]->forward(x));
      if (options_.dropout > 0) x = at::dropout(x, options_.dropout, is_training());
    }
    return layers_.back()->forward(x);
  }

  std::unique_ptr<FusedStep> fused_step(const LossFunction& loss, Update& update) override {
    DenseStack stack{.layers = {}, .flattens = true};
    for (const auto& layer : layers_) stack.layers.push_back({layer->weight, layer->bias, options_.activation});
    stack.layers.back().activation.reset();
    for (size_t i = 0; options_.dropout > 0 && i + 1 < layers_.size(); ++i)
      stack.layers[i].stages.emplace_back(DenseDropout{[this] { return is_training() ? options_.dropout : 0; }});
    return dense_step(std::move(stack), loss, update);
  }

 private:
  // In place where the backward pass needs only the result.
  [[nodiscard]] at::Tensor activate(const at::Tensor& x) const {
    switch (options_.activation) {
      case Activation::relu: return x.relu_();
      case Activation::tanh: return x.tanh_();
      case Activation::sigmoid: return x.sigmoid_();
      case Activation::silu: return at::silu(x);
      case Activation::gelu: break;
    }
    return at::gelu(x);
  }

  MlpOptions options_;
  std::vector<torch::nn::Linear> layers_;
};

}  // namespace

Model mlp(const MlpOptions& options) { return std::make_shared<Mlp>(options); }

}  // namespace kindling
