// A character-level transformer in mixed precision, replayed, and under a guard that fails if the host waits for the
// device. It learns a sentence by heart, and prints its perplexity.
#include <iostream>

#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/normalization.h>

#include <kindling/kindling.hpp>

namespace kd = kindling;
namespace nn = torch::nn;

namespace {

constexpr int64_t letters = 128, context = 16, width = 32, heads = 4;

// One block. torch::nn::MultiheadAttention would read the device in each forward pass.
struct Transformer : nn::Module {
  at::Tensor forward(const at::Tensor& text) {
    auto x = embed(text) + places;
    const auto parts = project(first_norm(x)).unflatten(2, {3, heads, -1}).permute({2, 0, 3, 1, 4}).unbind();
    const auto attended = at::scaled_dot_product_attention(parts[0], parts[1], parts[2], {}, 0, /*is_causal=*/true);
    x = x + mix(attended.transpose(1, 2).flatten(2));
    x = x + down(at::gelu(up(second_norm(x))));
    return head(x).transpose(1, 2);  // Losses and metrics take the classes in dimension 1.
  }

  nn::Embedding embed = register_module("embed", nn::Embedding(letters, width));
  at::Tensor places = register_parameter("places", at::randn({context, width}));
  nn::LayerNorm first_norm = register_module("first_norm", nn::LayerNorm(std::vector{width}));
  nn::Linear project = register_module("project", nn::Linear(width, 3 * width));
  nn::Linear mix = register_module("mix", nn::Linear(width, width));
  nn::LayerNorm second_norm = register_module("second_norm", nn::LayerNorm(std::vector{width}));
  nn::Linear up = register_module("up", nn::Linear(width, 4 * width));
  nn::Linear down = register_module("down", nn::Linear(4 * width, width));
  nn::Linear head = register_module("head", nn::Linear(width, letters));
};

}  // namespace

int main() try {
  at::manual_seed(0);
  const std::string text = "small sticks catch first, and then the logs; blow gently, and leave room for the air.";
  const auto windows = at::tensor(std::vector<int64_t>(text.begin(), text.end())).unfold(0, context + 1, 1);
  const kd::Dataset data{{"input", windows.slice(1, 0, context)}, {"target", windows.slice(1, 1)}};

  const at::Device device = kd::choose_device();
  const kd::Model model = std::make_shared<Transformer>();
  model.to(device);
  kd::AdamW optimizer(model.parameters(), {.lr = 0.01});
  kd::Engine trainer(
      kd::supervised_step(model, optimizer, kd::loss::cross_entropy,
                          {.clip_norm = 1, .precision = kd::Precision::bfloat16, .path = kd::StepPath::graph}),
      {.check_sync = kd::SyncCheckOptions{kd::OnStall::raise, device}});
  trainer.add_metric("perplexity", kd::Perplexity());
  trainer.attach(kd::NanGuard());
  trainer.run(kd::Loader(data, {.batch_size = 23, .shuffle = true, .device = device}), {.epochs = 30});
  std::cout << trainer.metric("perplexity") << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
