#include <kindling/engine/replay/detail/fixed.hpp>

#include <algorithm>
#include <cstring>
#include <typeindex>
#include <unordered_map>

#include <c10/util/Type.h>
#include <torch/csrc/autograd/variable.h>
#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/fold.h>
#include <torch/nn/modules/instancenorm.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/normalization.h>
#include <torch/nn/modules/padding.h>
#include <torch/nn/modules/pixelshuffle.h>
#include <torch/nn/modules/pooling.h>
#include <torch/nn/modules/upsampling.h>

#include <kindling/engine/metric/metric.hpp>
#include <kindling/engine/optim/bundled_optimizer.hpp>

namespace kindling::detail {
namespace {

namespace nn = torch::nn;

template <class... Holders>
std::unordered_map<std::type_index, size_t> sizes_by_type() {
  return {{typeid(typename Holders::ContainedType), sizeof(typename Holders::ContainedType)}...};
}

// The bytes of a stock layer, or none for any other module. The type must be exact: a subclass may have another
// forward.
std::span<const std::byte> stock_layer_bytes(const nn::Module& module) {
  static const auto sizes = sizes_by_type<
      nn::Sequential, nn::Identity, nn::Linear, nn::Flatten, nn::Unflatten, nn::Embedding, nn::Upsample,
      nn::PixelShuffle, nn::PixelUnshuffle, nn::Conv1d, nn::Conv2d, nn::Conv3d, nn::ConvTranspose1d,
      nn::ConvTranspose2d, nn::ConvTranspose3d, nn::Fold, nn::Unfold, nn::BatchNorm1d, nn::BatchNorm2d, nn::BatchNorm3d,
      nn::InstanceNorm1d, nn::InstanceNorm2d, nn::InstanceNorm3d, nn::LayerNorm, nn::GroupNorm, nn::LocalResponseNorm,
      nn::Dropout, nn::Dropout2d, nn::Dropout3d, nn::AlphaDropout, nn::FeatureAlphaDropout, nn::MaxPool1d,
      nn::MaxPool2d, nn::MaxPool3d, nn::AvgPool1d, nn::AvgPool2d, nn::AvgPool3d, nn::AdaptiveMaxPool1d,
      nn::AdaptiveMaxPool2d, nn::AdaptiveMaxPool3d, nn::AdaptiveAvgPool1d, nn::AdaptiveAvgPool2d, nn::AdaptiveAvgPool3d,
      nn::LPPool1d, nn::LPPool2d, nn::LPPool3d, nn::ZeroPad1d, nn::ZeroPad2d, nn::ZeroPad3d, nn::ConstantPad1d,
      nn::ConstantPad2d, nn::ConstantPad3d, nn::ReflectionPad1d, nn::ReflectionPad2d, nn::ReflectionPad3d,
      nn::ReplicationPad1d, nn::ReplicationPad2d, nn::ReplicationPad3d, nn::ReLU, nn::ReLU6, nn::LeakyReLU, nn::PReLU,
      nn::RReLU, nn::ELU, nn::SELU, nn::CELU, nn::GELU, nn::GLU, nn::SiLU, nn::Mish, nn::Sigmoid, nn::LogSigmoid,
      nn::Tanh, nn::Hardtanh, nn::Tanhshrink, nn::Hardshrink, nn::Softshrink, nn::Softplus, nn::Softsign, nn::Softmax,
      nn::Softmax2d, nn::Softmin, nn::LogSoftmax, nn::Threshold>();
  const auto found = sizes.find(typeid(module));
  if (found == sizes.end()) return {};
  const void* whole = dynamic_cast<const void*>(&module);
  return {static_cast<const std::byte*>(whole), found->second};
}

bool is_all_stock(const nn::Module& module) {
  if (stock_layer_bytes(module).empty()) return false;
  const auto* sequential = module.as<nn::Sequential>();
  return sequential == nullptr ||
         std::ranges::all_of(*sequential, [](const nn::AnyModule& child) { return is_all_stock(*child.ptr()); });
}

}  // namespace

bool has_gradient_hook(const at::Tensor& weight) {
  return weight.requires_grad() && !torch::autograd::impl::hooks(weight).empty();
}

bool is_fixed(const Model& model) {
  return model.uses_own_forward() &&
         (dynamic_cast<const FixedForward*>(model.module().get()) != nullptr || is_all_stock(*model.module())) &&
         std::ranges::none_of(model.parameters(), has_gradient_hook, &NamedTensor::tensor);
}

bool is_fixed(const Optimizer& optimizer) { return dynamic_cast<const BundledOptimizer*>(&optimizer) != nullptr; }

// By the namespace of its own type, since a user's subclass of a bundled metric would inherit any mark.
bool is_fixed(const Metric& metric) {
  return c10::demangle(typeid(metric).name()).starts_with("kindling::") &&
         (!metric.transform() || metric.transform().target<FixedTransform>() != nullptr);
}

bool is_large(const Model& model) {
  if (const auto* bundled = dynamic_cast<const FixedForward*>(model.module().get())) return bundled->is_large();
  int64_t weights = 0;
  for (const NamedTensor& each : model.parameters()) weights += each.tensor.numel();
  return weights > 1'000'000;
}

LayerSettings::LayerSettings(const std::vector<std::shared_ptr<nn::Module>>& modules) {
  for (const auto& root : modules) {
    if (!root) continue;
    watch_layer(root);
    for (const auto& child : root->modules(/*include_self=*/false)) watch_layer(child);
  }
}

void LayerSettings::watch(std::span<const std::byte> bytes) {
  if (!bytes.empty()) memory_.push_back({bytes, {bytes.begin(), bytes.end()}});
}

// LibTorch's options cannot be compared, and it prints only some of them. So the layer's memory is compared.
void LayerSettings::watch_layer(const std::shared_ptr<nn::Module>& module) {
  const auto bytes = stock_layer_bytes(*module);
  if (bytes.empty() || std::ranges::count(layers_, module) > 0) return;
  layers_.push_back(module);
  watch(bytes);
  // A list comes after its layer, and so is read only while the layer still has it at that address.
  const auto watch_list = [this](const auto& list) { watch(std::as_bytes(std::span(list))); };
  if (const auto* norm = module->as<nn::LayerNorm>()) watch_list(norm->options.normalized_shape());
  if (const auto* unflatten = module->as<nn::Unflatten>()) watch_list(unflatten->options.sizes());
  if (const auto* upsample = module->as<nn::Upsample>()) {
    if (const auto& size = upsample->options.size()) watch_list(*size);
    if (const auto& factors = upsample->options.scale_factor()) watch_list(*factors);
  }
}

bool LayerSettings::unchanged() const {
  return std::ranges::all_of(memory_, [](const Memory& each) {
    return std::memcmp(each.live.data(), each.copy.data(), each.copy.size()) == 0;
  });
}

}  // namespace kindling::detail
