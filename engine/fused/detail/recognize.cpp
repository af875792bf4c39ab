#include <kindling/engine/fused/detail/recognize.hpp>

#include <typeinfo>

#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/normalization.h>

#include <kindling/engine/fused/dense_step.hpp>
#include <kindling/engine/replay/detail/fixed.hpp>

namespace kindling::detail {
namespace {

namespace nn = torch::nn;

// Of exactly that type: a subclass may have another forward.
template <class Impl>
const Impl* exactly(const nn::Module& module) {
  return typeid(module) == typeid(Impl) ? dynamic_cast<const Impl*>(&module) : nullptr;
}

std::optional<Activation> activation_of(const nn::Module& module) {
  if (exactly<nn::ReLUImpl>(module)) return Activation::relu;
  if (exactly<nn::TanhImpl>(module)) return Activation::tanh;
  if (exactly<nn::SigmoidImpl>(module)) return Activation::sigmoid;
  if (exactly<nn::SiLUImpl>(module)) return Activation::silu;
  const auto* gelu = exactly<nn::GELUImpl>(module);
  return gelu != nullptr && gelu->options.approximate() == "none" ? std::optional(Activation::gelu) : std::nullopt;
}

// The step holds the tensors, so no others can get their addresses.
template <class Layer>
auto weights_in(const Layer& layer) {
  return std::pair(layer.weight.unsafeGetTensorImpl(), layer.bias.unsafeGetTensorImpl());
}

DenseStack dense_stack_of(const nn::SequentialImpl& sequential, Assumptions& assumptions) {
  DenseStack stack;
  assumptions.add([&sequential] { return sequential.size(); });
  for (const nn::AnyModule& child : sequential) {
    const nn::Module& module = *child.ptr();
    const auto activation = activation_of(module);
    const auto* flatten = exactly<nn::FlattenImpl>(module);
    const auto* dropout = exactly<nn::DropoutImpl>(module);
    const auto* norm = exactly<nn::LayerNormImpl>(module);
    DenseLayer* last = stack.layers.empty() ? nullptr : &stack.layers.back();
    if (const auto* linear = exactly<nn::LinearImpl>(module)) {
      stack.layers.push_back({linear->weight, linear->bias});
      assumptions.add([linear] { return weights_in(*linear); });
    } else if (activation && last && !last->activation && last->stages.empty()) {
      last->activation = activation;
    } else if (activation && last) {
      last->stages.emplace_back(*activation);
    } else if (norm && last && norm->options.normalized_shape() == std::vector{last->weight.size(0)}) {
      last->stages.emplace_back(DenseNorm{norm->weight, norm->bias, norm->options.eps()});
      assumptions.add([norm] { return std::pair(weights_in(*norm), norm->options.eps()); });
    } else if (dropout && last && dropout->options.p() > 0) {
      if (dropout->options.inplace() && !last->weight.is_cpu())
        throw NotFused("on a GPU, a dropout in place draws other masks than it does");
      last->stages.emplace_back(DenseDropout{[dropout] { return dropout->is_training() ? dropout->options.p() : 0; }});
    } else if (flatten && stack.layers.empty() && flatten->options.start_dim() == 1 &&
               flatten->options.end_dim() == -1) {
      stack.flattens = true;
    } else if (dropout && dropout->options.p() == 0) {
      assumptions.add([dropout] { return dropout->options.p(); });
    } else if (!exactly<nn::IdentityImpl>(module)) {
      throw NotFused("it has no place for the model's ", module.name());
    }
  }
  return stack;
}

}  // namespace

std::unique_ptr<ConditionalStep> fused_step_for(const Model& model, const LossFunction& loss, Update& update) {
  if (!model.uses_own_forward()) throw NotFused("the model has a forward function of its own");
  Assumptions assumptions;
  for (const auto& [name, parameter] : model.parameters()) {
    if (!parameter.requires_grad()) continue;
    if (has_gradient_hook(parameter)) throw NotFused("\"", name, "\" has a gradient hook");
    assumptions.add([tensor = parameter] { return has_gradient_hook(tensor); });
  }
  std::unique_ptr<FusedStep> step;
  if (auto* offering = dynamic_cast<OffersFusedStep*>(model.module().get())) {
    step = offering->fused_step(loss, update);
  } else if (const auto* sequential = exactly<nn::SequentialImpl>(*model.module())) {
    step = dense_step(dense_stack_of(*sequential, assumptions), loss, update);
  } else {
    throw NotFused("the model is neither a Sequential of dense layers nor one that offers such a step");
  }
  return std::make_unique<ConditionalStep>(std::move(step), std::move(assumptions));
}

}  // namespace kindling::detail
