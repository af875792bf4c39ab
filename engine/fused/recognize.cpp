#include <kindling/engine/fused/recognize.hpp>

#include <typeinfo>

#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/linear.h>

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
  const auto* gelu = exactly<nn::GELUImpl>(module);
  return gelu != nullptr && gelu->options.approximate() == "none" ? std::optional(Activation::gelu) : std::nullopt;
}

DenseStack dense_stack_of(const nn::SequentialImpl& sequential) {
  DenseStack stack;
  for (const nn::AnyModule& child : sequential) {
    const nn::Module& module = *child.ptr();
    const auto activation = activation_of(module);
    const auto* flatten = exactly<nn::FlattenImpl>(module);
    const auto* dropout = exactly<nn::DropoutImpl>(module);
    if (const auto* linear = exactly<nn::LinearImpl>(module)) {
      stack.layers.push_back({linear->weight, linear->bias});
    } else if (activation && !stack.layers.empty() && !stack.layers.back().activation) {
      stack.layers.back().activation = activation;
    } else if (flatten && stack.layers.empty() && flatten->options.start_dim() == 1 &&
               flatten->options.end_dim() == -1) {
      stack.flattens = true;
    } else if (!exactly<nn::IdentityImpl>(module) && !(dropout && dropout->options.p() == 0)) {
      throw NotFused("it has no place for the model's ", module.name());
    }
  }
  return stack;
}

}  // namespace

std::unique_ptr<FusedStep> fused_step_for(const Model& model, const LossFunction& loss, Update& update) {
  if (!model.uses_own_forward()) throw NotFused("the model has a forward function of its own");
  for (const auto& [name, parameter] : model.parameters()) {
    if (parameter.requires_grad() && !torch::autograd::impl::hooks(parameter).empty())
      throw NotFused("\"", name, "\" has a gradient hook");
  }
  if (auto* offering = dynamic_cast<OffersFusedStep*>(model.module().get())) return offering->fused_step(loss, update);
  if (const auto* sequential = exactly<nn::SequentialImpl>(*model.module()))
    return dense_step(dense_stack_of(*sequential), loss, update);
  throw NotFused("the model is neither a Sequential of dense layers nor one that offers such a step");
}

}  // namespace kindling::detail
