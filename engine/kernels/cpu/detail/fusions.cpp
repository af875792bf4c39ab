#include <kindling/engine/kernels/cpu/detail/fusions.hpp>

#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/batch_norm.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/hardswish.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/relu6.h>
#include <ATen/ops/silu.h>
#include <torch/library.h>

namespace kindling::detail::kernels {
namespace {

void plain_batch_norm_block(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const size_t count = op.schema().arguments().size();
  const auto block = BatchNormBlock::of(torch::jit::last(*stack, count));
  torch::jit::drop(*stack, count);
  stack->emplace_back(block.plainly());
}

// The table takes it over on the CPU.
at::Tensor as_it_is(const at::Tensor& images) { return images; }

}  // namespace

void define_fusions(torch::Library& library) {
  library.def(
      "batch_norm_block(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, "
      "bool training, float momentum, float eps, Tensor? residual=None, str activation='identity', "
      "int[] kernel_size=[], int[] stride=[], int[] padding=[0]) -> Tensor",
      torch::CppFunction::makeFromBoxedFunction<&plain_batch_norm_block>());
  library.def(
      "linear_cross_entropy(Tensor input, Tensor weight, Tensor? bias=None, *, Tensor target, int ignore_index=-100) "
      "-> Tensor",
      linear_cross_entropy);
  library.def("channels_last(Tensor(a) input) -> Tensor(a)", as_it_is);
}

BatchNormBlock BatchNormBlock::of(c10::ArrayRef<c10::IValue> arguments) {
  const auto tensor = [&](size_t index) { return arguments[index].toOptional<at::Tensor>().value_or(at::Tensor()); };
  BatchNormBlock block{tensor(0),
                       tensor(1),
                       tensor(2),
                       tensor(3),
                       tensor(4),
                       arguments[5].toBool(),
                       arguments[6].toDouble(),
                       arguments[7].toDouble()};
  if (arguments[8].isBool()) return block;
  block.residual = tensor(8);
  block.activation = arguments[9].toStringRef();
  block.kernel_size = arguments[10].toIntVector();
  block.stride = arguments[11].toIntVector();
  block.padding = arguments[12].toIntVector();
  return block;
}

std::vector<c10::IValue> BatchNormBlock::arguments() const {
  return {input, weight,   bias,       running_mean, running_var, training, momentum,
          eps,   residual, activation, kernel_size,  stride,      padding};
}

at::Tensor BatchNormBlock::operator()() const {
  static const auto op = c10::Dispatcher::singleton().findSchemaOrThrow("kindling_fused::batch_norm_block", "");
  torch::jit::Stack stack = arguments();
  op.callBoxed(stack);
  return std::move(stack[0]).toTensor();
}

at::Tensor BatchNormBlock::plainly() const {
  at::Tensor x = at::batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps,
                                at::globalContext().userEnabledCuDNN());
  if (residual.defined()) x = x.add(residual);
  const auto pooled = [&](const at::Tensor& images) {
    return kernel_size.empty() ? images : at::max_pool2d(images, kernel_size, stride, padding);
  };
  // ReLU commutes with max-pooling, and after it has fewer values to work on.
  if (activation == "relu") return pooled(x).relu_();
  if (activation == "identity") return pooled(x);
  if (activation == "relu6") return pooled(at::relu6(x));
  if (activation == "silu") return pooled(at::silu(x));
  TORCH_CHECK(activation == "hardswish", "there is no activation ", activation);
  return pooled(at::hardswish(x));
}

at::Tensor linear_cross_entropy(const at::Tensor& input, const at::Tensor& weight,
                                const std::optional<at::Tensor>& bias, const at::Tensor& target, int64_t ignore_index) {
  const at::Tensor logits = at::linear(input, weight, bias);
  const at::ScalarType dtype = c10::promoteTypes(logits.scalar_type(), at::kFloat);
  return at::cross_entropy_loss(logits.reshape({-1, logits.size(-1)}).to(dtype), target, {}, at::Reduction::Mean,
                                ignore_index);
}

}  // namespace kindling::detail::kernels
