#include <ATen/ops/instance_norm.h>

#include "support/ranks.hpp"

namespace test {
namespace {

// The weights and the running statistics after two epochs of 11 images.
kd::StateDict trained_cnn(const std::shared_ptr<kd::ProcessGroup>& group, const kd::SupervisedOptions& options,
                          int64_t batch_size = 8) {
  const kd::Model cnn = kd::cnn({.image = {2, 4, 4}, .channels = {3, 3}, .hidden = {}, .outputs = 2});
  const at::Generator random = seeded(0);
  for (const auto& each : cnn.parameters()) each.tensor.detach().copy_(at::randn(each.tensor.sizes(), random).mul(0.5));
  const auto forward = [cnn](const kd::Batch& batch) {
    return cnn(at::instance_norm(batch["input"], {}, {}, {}, {}, true, 0.1, 1e-5, false));
  };
  const kd::Model model(forward, cnn.module());
  kd::Sgd optimizer(model.parameters(), {.lr = 0.1});
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::cross_entropy, options), {.group = group});
  const kd::Dataset data{{"input", at::randn({11, 2, 4, 4}, random)},
                         {"target", at::randint(2, {11}, random, at::kLong)}};
  trainer.run(kd::Loader(data, {.batch_size = batch_size}), {.epochs = 2});
  return model.save();
}

}  // namespace

TEST_CASE("with synchronized BatchNorm, ranks with uneven shares train as one rank does", "[distributed]") {
  const int64_t accumulate = GENERATE(1, 2);
  const auto alone = trained_cnn(std::make_shared<kd::ProcessGroup>(), {.accumulate = accumulate}).tensors();
  for (const bool is_synced : {true, false}) {
    const kd::SupervisedOptions options{.accumulate = accumulate, .sync_batch_norm = is_synced};
    for (const kd::StateDict& state : on_ranks(3, [&](const auto& group) { return trained_cnn(group, options); })) {
      const auto is_close = [&](const kd::NamedTensor& each) {
        return each.tensor.allclose(alone[each.name], 1e-4, 1e-5);
      };
      CHECK(std::ranges::all_of(state.tensors(), is_close) == is_synced);
    }
  }
}

TEST_CASE("synchronized BatchNorm fails, and does not hang, if a rank has no sample", "[distributed]") {
  const auto train = [](const auto& group) { return trained_cnn(group, {.sync_batch_norm = true}, /*batch_size=*/10); };
  CHECK_THROWS_WITH(on_ranks(2, train), has("every rank needs a sample"));
}

}  // namespace test
