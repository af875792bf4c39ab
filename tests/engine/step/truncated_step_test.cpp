#include <ATen/ops/stack.h>
#include <torch/nn/module.h>

#include "support/ranks.hpp"

namespace test {
namespace {

// state = w * state + input, which is also the prediction.
struct Echo : torch::nn::Module {
  [[nodiscard]] kd::Output forward(const kd::Batch& batch) const {
    const kd::Field* earlier = batch.find("state");
    at::Tensor state = earlier != nullptr ? earlier->tensor : at::zeros({batch.size()});
    std::vector<at::Tensor> steps;
    for (const at::Tensor& input : batch["input"].unbind(1)) steps.push_back(state = state.mul(w).add(input));
    return {{"prediction", at::stack(steps, 1)}, {"state", state}};
  }

  at::Tensor w = register_parameter("w", at::ones({}));
};

}  // namespace

TEST_CASE("a truncated step carries the state on, but not its gradient, even with an idle rank", "[optim]") {
  const auto results = on_ranks(GENERATE(1, 2), [](const std::shared_ptr<kd::ProcessGroup>& group) {
    const auto echo = std::make_shared<Echo>();
    kd::Sgd optimizer(echo->named_parameters(), {.lr = 0.25});
    kd::Engine trainer(kd::TruncatedStep(echo, optimizer, kd::loss::mse, {.length = 2}), {.group = group});
    trainer.add_metric("loss", kd::Average("loss"));
    trainer.run(kd::Loader({{"input", at::ones({1, 3})}, {"target", at::zeros({1, 3})}}), {.epochs = 1});
    return Numbers{echo->w.item<double>(), trainer.metric("loss")};
  });
  // The states 1 and 2 have the loss 2.5 and the gradient 2, so w becomes 0.5. Then the state is 2 again, with the loss
  // 4 and the gradient 2 * 2 * 2.
  for (const Numbers& each : results) CHECK(all_near(each, {0.5 - 0.25 * 8, (2 * 2.5 + 4) / 3}));
}

}  // namespace test
