#include <kindling/models/resnet.hpp>

#include <array>
#include <cmath>

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>

#include <kindling/engine/base/detail/require.hpp>
#include <kindling/models/detail/norm_block.hpp>

namespace kindling {
namespace {

struct ConvolutionShape {
  int64_t inputs = 0;
  int64_t outputs = 0;
  int64_t kernel = 1;
  int64_t stride = 1;
};

// A convolution and its BatchNorm. They are children of `owner`, as torchvision has no module for the pair.
class NormedConvolution {
 public:
  NormedConvolution(torch::nn::Module& owner, const std::string& name, const std::string& norm_name,
                    const ConvolutionShape& shape)
      : convolution_(owner.register_module(
            name, torch::nn::Conv2d(torch::nn::Conv2dOptions(shape.inputs, shape.outputs, shape.kernel)
                                        .stride(shape.stride)
                                        .padding(shape.kernel / 2)
                                        .bias(false)))),
        norm_(owner.register_module(norm_name, torch::nn::BatchNorm2d(shape.outputs))) {
    const auto fan_out = static_cast<double>(shape.outputs * shape.kernel * shape.kernel);
    const at::Tensor& weight = convolution_->weight;
    weight.set_data(weight.detach().normal_(0, std::sqrt(2 / fan_out)).to(at::MemoryFormat::ChannelsLast));
  }

  at::Tensor operator()(const at::Tensor& x) { return norm_(convolution_(x)); }
  detail::kernels::BatchNormBlock with_relu(const at::Tensor& x) {
    return detail::norm_and_relu(*norm_, convolution_(x));
  }
  [[nodiscard]] const torch::nn::BatchNorm2d& norm() const noexcept { return norm_; }

 private:
  torch::nn::Conv2d convolution_;
  torch::nn::BatchNorm2d norm_;
};

class ResidualBlock : public torch::nn::Module {
 public:
  ResidualBlock(const std::vector<ConvolutionShape>& path, int64_t stride) : Module("kindling::ResidualBlock") {
    path_.reserve(path.size());
    for (const ConvolutionShape& shape : path) {
      const std::string number = std::to_string(path_.size() + 1);
      path_.emplace_back(*this, "conv" + number, "bn" + number, shape);
    }
    const ConvolutionShape projection{path.front().inputs, path.back().outputs, 1, stride};
    if (stride != 1 || projection.inputs != projection.outputs)
      shortcut_.emplace(*register_module("downsample", std::make_shared<Module>()), "0", "1", projection);
  }

  at::Tensor forward(const at::Tensor& x) {
    at::Tensor y = x;
    for (size_t i = 0; i + 1 < path_.size(); ++i) y = path_[i].with_relu(y)();
    auto last = path_.back().with_relu(y);
    last.residual = shortcut_ ? (*shortcut_)(x) : x;
    return last();
  }

  [[nodiscard]] const std::vector<NormedConvolution>& path() const noexcept { return path_; }

 private:
  std::vector<NormedConvolution> path_;
  std::optional<NormedConvolution> shortcut_;
};

// The bottleneck strides in its 3x3 convolution, as torchvision's does and the original paper's does not.
std::vector<ConvolutionShape> residual_path(int64_t depth, int64_t inputs, int64_t width, int64_t stride) {
  if (depth < 50) return {{inputs, width, 3, stride}, {width, width, 3}};
  return {{inputs, width}, {width, width, 3, stride}, {width, 4 * width}};
}

class ResNet : public torch::nn::Module, public detail::FixedForward {
 public:
  explicit ResNet(const ResNetOptions& options)
      : Module("kindling::ResNet"),
        channels_(options.input_channels),
        pools_(options.stem == ResNetStem::standard),
        stem_(*this, "conv1", "bn1", {channels_, 64, pools_ ? 7 : 3, pools_ ? 2 : 1}) {
    const auto counts = options.depth == 18 ? std::array{2, 2, 2, 2} : std::array{3, 4, 6, 3};
    int64_t channels = 64;
    for (size_t stage = 0; stage < counts.size(); ++stage) {
      const auto layer = register_module(c10::str("layer", stage + 1), std::make_shared<Module>());
      for (int index = 0; index < counts[stage]; ++index) {
        const int64_t stride = stage > 0 && index == 0 ? 2 : 1;
        const auto path = residual_path(options.depth, channels, int64_t{64} << stage, stride);
        blocks_.push_back(layer->register_module(std::to_string(index), std::make_shared<ResidualBlock>(path, stride)));
        for (const NormedConvolution& each : blocks_.back()->path()) fused_norms_.push_back(each.norm());
        channels = path.back().outputs;
      }
    }
    head_ = register_module("fc", torch::nn::Linear(channels, options.outputs));
  }

  [[nodiscard]] bool is_large() const override { return true; }

  at::Tensor forward(at::Tensor x) {
    if (x.dim() == 3 && channels_ == 1) x = x.unsqueeze(1);
    if (x.dim() != 4 || x.size(1) != channels_) {
      throw InputError("the resnet takes images of shape [N, ", channels_, ", H, W], but its input has shape ",
                       x.sizes());
    }
    x = x.to(at::MemoryFormat::ChannelsLast);
    detail::count_batch(fused_norms_);
    auto stem = stem_.with_relu(x);
    if (pools_) {
      stem.kernel_size = {3};
      stem.stride = {2};
      stem.padding = {1};
    }
    x = stem();
    for (const auto& block : blocks_) x = block->forward(x);
    return head_(x.mean({2, 3}));
  }

 private:
  int64_t channels_;
  bool pools_;
  NormedConvolution stem_;
  std::vector<std::shared_ptr<ResidualBlock>> blocks_;
  /// A shortcut's BatchNorm counts for itself.
  std::vector<torch::nn::BatchNorm2d> fused_norms_{stem_.norm()};
  torch::nn::Linear head_{nullptr};
};

}  // namespace

Model resnet(const ResNetOptions& options) {
  if (options.depth != 18 && options.depth != 34 && options.depth != 50)
    throw InputError("a resnet's depth is 18, 34 or 50, not ", options.depth);
  detail::require_at_least("input_channels", options.input_channels, 1);
  detail::require_at_least("outputs", options.outputs, 1);
  return std::make_shared<ResNet>(options);
}

}  // namespace kindling
