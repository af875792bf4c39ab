#include <kindling/models/detail/norm_block.hpp>

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>
#include <torch/nn/modules/batchnorm.h>

#include <kindling/engine/kernels/cpu/detail/norm_block_kernels.hpp>
#include <kindling/engine/step/sync_batch_norm.hpp>

namespace kindling::detail {
namespace {

using torch::autograd::AutogradContext;

// ReLU commutes with max-pooling, and after it has a quarter of the values to work on.
at::Tensor pool_and_relu(const at::Tensor& normalized, int64_t window) {
  return (window > 1 ? at::max_pool2d(normalized, window) : normalized).relu_();
}

// The kernels are called as operators, so that a replay records them.
template <class Kernel>
auto as_operator(const char* name, const std::string& signature, Kernel* kernel) {
  static torch::Library library(torch::Library::FRAGMENT, "kindling", std::nullopt, __FILE__, __LINE__);
  library.def((name + signature).c_str());
  library.impl(name, c10::DispatchKey::CPU, kernel);
  return c10::Dispatcher::singleton().findSchemaOrThrow(c10::str("kindling::", name).c_str(), "").typed<Kernel>();
}

struct BlockOperators {
  c10::TypedOperatorHandle<decltype(norm_block_forward)> forward = as_operator(
      "norm_relu_pool",
      "(Tensor input, Tensor weight, Tensor bias, Tensor(a!) running_mean, Tensor(b!) running_var, float momentum, "
      "float eps, int window) -> (Tensor, Tensor, Tensor)",
      norm_block_forward);
  c10::TypedOperatorHandle<decltype(norm_block_backward)> backward = as_operator(
      "norm_relu_pool_backward",
      "(Tensor gradient, Tensor input, Tensor picked, Tensor statistics, int window) -> (Tensor, Tensor, Tensor)",
      norm_block_backward);
};

const BlockOperators& block_operators() {
  static const BlockOperators operators;
  return operators;
}

struct FusedBlock : torch::autograd::Function<FusedBlock> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const at::Tensor& bias, const torch::nn::BatchNorm2dImpl* norm, int64_t window) {
    const at::AutoDispatchBelowADInplaceOrView without_autograd;
    auto [output, picked, statistics] =
        block_operators().forward.call(input, weight, bias, norm->running_mean, norm->running_var,
                                       norm->options.momentum().value(), norm->options.eps(), window);
    context->save_for_backward({input, weight, bias, picked, statistics});
    context->saved_data["window"] = window;
    context->saved_data["eps"] = norm->options.eps();
    return output;
  }

  static std::vector<at::Tensor> backward(AutogradContext* context, const std::vector<at::Tensor>& gradients) {
    const std::vector<at::Tensor> saved = context->get_saved_variables();
    const int64_t window = context->saved_data["window"].toInt();
    std::vector<at::Tensor> results(5);
    if (!at::GradMode::is_enabled()) {
      const at::AutoDispatchBelowADInplaceOrView without_autograd;
      std::tie(results[0], results[1], results[2]) =
          block_operators().backward.call(gradients[0], saved[0], saved[3], saved[4], window);
      return results;
    }
    // A second derivative is asked for, so LibTorch's operators do the block again.
    const at::Tensor normalized = at::batch_norm(saved[0], saved[1], saved[2], {}, {}, /*training=*/true, 0,
                                                 context->saved_data["eps"].toDouble(), /*cudnn_enabled=*/false);
    const at::Tensor output = pool_and_relu(normalized, window);
    for (size_t i = 0; i < 3; ++i) {
      if (saved[i].requires_grad()) results[i] = torch::autograd::grad({output}, {saved[i]}, gradients, true, true)[0];
    }
    return results;
  }
};

bool can_fuse(const torch::nn::BatchNorm2dImpl& norm, const at::Tensor& input, int64_t window) {
  if (synchronizes_batch_norm()) return false;
  if (!has_norm_block_kernels() || !norm.is_training() || !norm.options.momentum() || input.dim() != 4) return false;
  const auto is_cpu_float = [](const at::Tensor& each) { return each.is_cpu() && each.scalar_type() == at::kFloat; };
  const auto is_per_channel = [&](const at::Tensor& each) {
    return each.defined() && is_cpu_float(each) && each.is_contiguous() && each.numel() == input.size(1);
  };
  return is_cpu_float(input) && input.numel() > input.size(1) && std::min(input.size(2), input.size(3)) >= window &&
         input.is_contiguous(at::MemoryFormat::ChannelsLast) &&
         std::ranges::all_of(std::array{norm.weight, norm.bias, norm.running_mean, norm.running_var}, is_per_channel);
}

}  // namespace

at::Tensor norm_relu_pool(torch::nn::BatchNorm2dImpl& norm, const at::Tensor& input, int64_t window) {
  if (!can_fuse(norm, input, window)) return pool_and_relu(norm.forward(input), window);
  norm.num_batches_tracked += 1;
  return FusedBlock::apply(input, norm.weight, norm.bias, &norm, window);
}

}  // namespace kindling::detail
