#include <kindling/engine/fused/detail/recognize.hpp>

#include <typeinfo>

#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/normalization.h>

#include <kindling/engine/fused/dense_step.hpp>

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

using Assumptions = ConditionalStep::Assumptions;

DenseStack dense_stack_of(const nn::SequentialImpl& sequential, Assumptions& assumptions) {
  DenseStack stack;
  assumptions.emplace_back([&sequential, size = sequential.size()] { return sequential.size() == size; });
  for (const nn::AnyModule& child : sequential) {
    const nn::Module& module = *child.ptr();
    const auto activation = activation_of(module);
    const auto* flatten = exactly<nn::FlattenImpl>(module);
    const auto* dropout = exactly<nn::DropoutImpl>(module);
    const auto* norm = exactly<nn::LayerNormImpl>(module);
    DenseLayer* last = stack.layers.empty() ? nullptr : &stack.layers.back();
    if (const auto* linear = exactly<nn::LinearImpl>(module)) {
      assumptions.emplace_back([linear, layer = stack.layers.emplace_back(DenseLayer{linear->weight, linear->bias})] {
        return linear->weight.is_same(layer.weight) && linear->bias.is_same(layer.bias);
      });
    } else if (activation && last && !last->activation && last->stages.empty()) {
      last->activation = activation;
    } else if (activation && last) {
      last->stages.emplace_back(*activation);
    } else if (norm && last && norm->options.normalized_shape() == std::vector{last->weight.size(0)}) {
      const DenseNorm stage{norm->weight, norm->bias, norm->options.eps()};
      last->stages.emplace_back(stage);
      assumptions.emplace_back([norm, stage] {
        return norm->weight.is_same(stage.weight) && norm->bias.is_same(stage.bias) &&
               norm->options.eps() == stage.epsilon;
      });
    } else if (dropout && last && dropout->options.p() > 0) {
      if (dropout->options.inplace() && !last->weight.is_cpu())
        throw NotFused("on a GPU, a dropout in place draws other masks than it does");
      last->stages.emplace_back(DenseDropout{[dropout] { return dropout->is_training() ? dropout->options.p() : 0; }});
    } else if (flatten && stack.layers.empty() && flatten->options.start_dim() == 1 &&
               flatten->options.end_dim() == -1) {
      stack.flattens = true;
    } else if (dropout && dropout->options.p() == 0) {
      assumptions.emplace_back([dropout] { return dropout->options.p() == 0; });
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
    assumptions.emplace_back([tensor = parameter] { return torch::autograd::impl::hooks(tensor).empty(); });
    if (!assumptions.back()()) throw NotFused("\"", name, "\" has a gradient hook");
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

bool offers_users_step(const Model& model) {
  const nn::Module* module = model.module().get();
  return dynamic_cast<const OffersFusedStep*>(module) != nullptr &&
         dynamic_cast<const FixedForward*>(module) == nullptr;
}

}  // namespace kindling::detail
