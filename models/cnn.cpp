#include <kindling/models/cnn.hpp>

#include <ranges>

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>

#include <kindling/engine/base/detail/require.hpp>
#include <kindling/models/detail/norm_block.hpp>

namespace kindling {
namespace {

class Cnn : public torch::nn::Module, public detail::FixedForward {
 public:
  explicit Cnn(const CnnOptions& options) : Module("kindling::Cnn"), options_(options) {
    detail::require_fraction("dropout", options.dropout);
    auto [channels, height, width] = options.image;
    int index = 0;
    const auto add = [&](auto module, int indices_taken) {
      return register_module(std::to_string(std::exchange(index, index + indices_taken)), std::move(module));
    };
    for (const int64_t next : options.channels) {
      detail::require_at_least("a number of channels", std::min(channels, next), 1);
      auto convolution = add(torch::nn::Conv2d(torch::nn::Conv2dOptions(channels, next, 3).padding(1)), 1);
      convolution->weight.set_data(convolution->weight.detach().to(at::MemoryFormat::ChannelsLast));
      blocks_.push_back({convolution, add(torch::nn::BatchNorm2d(next), 3)});
      channels = next;
      height /= 2;
      width /= 2;
    }
    if (height < 1 || width < 1) {
      throw InputError("images of ", options.image[1], " by ", options.image[2], " are too small to be halved ",
                       options.channels.size(), " times; give the cnn fewer channels entries");
    }
    ++index;  // Flatten
    std::vector<int64_t> widths = options.hidden;
    widths.push_back(options.outputs);
    int64_t inputs = channels * height * width;
    for (const int64_t next : widths) {
      detail::require_at_least("a layer's width", next, 1);
      dense_.emplace_back(add(torch::nn::Linear(std::exchange(inputs, next), next), options.dropout > 0 ? 3 : 2));
    }
  }

  [[nodiscard]] bool is_large() const override { return true; }

  at::Tensor forward(at::Tensor x) {
    if (x.dim() == 3 && options_.image[0] == 1) x = x.unsqueeze(1);
    if (x.dim() != 4 || x.sizes().slice(1) != at::IntArrayRef(options_.image)) {
      throw InputError("the cnn takes images of shape ", at::IntArrayRef(options_.image), ", but its input has shape ",
                       x.sizes());
    }
    x = x.to(at::MemoryFormat::ChannelsLast);
    detail::count_batch(blocks_ | std::views::transform(&Block::norm));
    for (auto& [convolution, norm] : blocks_) {
      auto block = detail::norm_and_relu(*norm, convolution(x));
      block.kernel_size = {2};
      x = block();
    }
    x = x.flatten(1);
    for (size_t i = 0; i + 1 < dense_.size(); ++i)
      x = at::dropout(dense_[i](x).relu_(), options_.dropout, is_training());
    return dense_.back()(x);
  }

 private:
  struct Block {
    torch::nn::Conv2d convolution;
    torch::nn::BatchNorm2d norm;
  };

  CnnOptions options_;
  std::vector<Block> blocks_;
  std::vector<torch::nn::Linear> dense_;
};

}  // namespace

Model cnn(const CnnOptions& options) { return std::make_shared<Cnn>(options); }

}  // namespace kindling
