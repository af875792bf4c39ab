#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>

#include "support/fused.hpp"

namespace test {

TEST_CASE("a sparse gradient moves only the touched rows and their moments", "[optim]") {
  torch::nn::Embedding table = kd::sparse_embedding(3, 1, /*deviation=*/0);
  kd::Sgd optimizer(table->named_parameters(), {.lr = 1, .momentum = 0.5});
  kd::Update update(optimizer);
  for (const Ints& ids : {Ints{0, 1, 0}, Ints{1}, Ints{0}}) update(table(labels(ids)).sum());
  // Row 0 has the velocities 2, then 0.5 * 2 + 1: it does not move or decay while it is not touched.
  CHECK(numbers_in(table->weight) == Numbers{-4, -2.5, 0});
}

TEST_CASE("with all rows touched, sparse gradients train as dense ones do, beside dense ones and without a sync",
          "[optim]") {
  const auto options = GENERATE(kd::UpdateOptions(), kd::UpdateOptions{.accumulate = 3, .clip_norm = 0.1},
                                kd::UpdateOptions{.clip_value = 0.05, .loss_scale = kd::LossScaleOptions()});
  for (const auto& [name, make_optimizer] : all_optimizers()) {
    const auto trained = [&, make = make_optimizer](bool sparse) {
      at::manual_seed(0);
      torch::nn::Embedding table = kd::sparse_embedding(4, 3);
      table->options.sparse(sparse);
      torch::nn::Linear head(3, 1);
      kd::Update update(make({{"table", table->weight}, {"weight", head->weight}, {"bias", head->bias}}), options);
      kd::Engine trainer([&] { update(head(table(labels({2, 0, 2, 3, 1, 2}))).square().mean()); },
                         {.check_sync = kd::SyncCheckOptions{kd::OnStall::raise, at::kCPU}});
      trainer.attach(update);
      trainer.on(kd::iteration_completed.once(5), [&] { update.load(update.save()); });
      trainer.run({.iterations = 10});
      return std::vector{table->weight, head->weight};
    };
    CAPTURE(name, options.accumulate);
    CHECK(relative_error(trained(true), trained(false)) < 1e-6);
  }
}

}  // namespace test
