#include <ATen/ops/embedding.h>

#include "support/ranks.hpp"

namespace test {
namespace {

struct Setting {
  const char* name;
  kd::SupervisedOptions step{.path = kd::StepPath::eager};
  int64_t batch_size = 8;
  /// Adds a sparse table, a weight that only some samples use, and one that none does.
  bool is_odd = false;
};

// A model with 30 rows of data. Its first weights depend on `seed`.
struct Replica {
  Replica(const Setting& setting, std::shared_ptr<kd::ProcessGroup> group, uint64_t seed)
      : model(make_model(setting, seed)),
        loader(make_data(), {.batch_size = setting.batch_size, .shuffle = true}),
        trainer(kd::supervised_step(model, optimizer, kd::loss::mse, setting.step), {.group = group}),
        evaluator(kd::evaluation_step(model), {.group = std::move(group)}) {
    trainer.add_metric("loss", kd::Average("loss"));
    trainer.add_metric("median", kd::MedianAbsoluteError());
    evaluator.add_metric("r2", kd::R2Score());
    trainer.attach(kd::Validation(evaluator, kd::Loader(make_data(), {.batch_size = 7})));
    trainer.attach(kd::NanGuard({.every = 2}));
  }

  static kd::Dataset make_data() {
    kd::Dataset data = kd::synthetic({.rows = 30});
    data.add({"id", at::arange(30, at::kLong).remainder(11)});
    return data;
  }

  static kd::Model make_model(const Setting& setting, uint64_t seed) {
    const at::Generator random = seeded(seed);
    kd::Model net = kd::mlp({.inputs = 3, .hidden = {6}, .outputs = 1, .activation = kd::Activation::tanh});
    kd::NamedTensors tensors = net.tensors();
    for (const auto& each : tensors) each.tensor.detach().copy_(at::randn(each.tensor.sizes(), random).mul(0.5));
    if (!setting.is_odd) return net;
    tensors.add("table", at::randn({20, 1}, random).requires_grad_());
    for (const char* name : {"rare", "unused"}) tensors.add(name, parameter({1}));
    const auto forward = [net, tensors](const kd::Batch& batch) {
      const at::Tensor sum = net(batch).add(at::embedding(tensors["table"], batch["id"], -1, false, /*sparse=*/true));
      const at::Tensor is_rare = batch.indices().eq(17).unsqueeze(1);
      return is_rare.any().item<bool>() ? sum.add(tensors["rare"].mul(is_rare)) : sum;
    };
    return {forward, tensors};
  }

  /// The weights and the metrics at the end.
  kd::StateDict run() {
    trainer.run(loader, {.epochs = 3});
    kd::StateDict result = model.save();
    for (const char* name : {"loss", "median", "val/r2"}) result.set(name, trainer.metric(name).tensor());
    return result;
  }

  kd::Model model;
  kd::Sgd optimizer{model.parameters(), {.lr = 0.05, .weight_decay = 0.01}};
  kd::Loader loader;
  kd::Engine trainer;
  kd::Engine evaluator;
};

const std::vector<Setting>& settings() {
  static const std::vector<Setting> all{
      {"plain"},
      {"the fastest step", {}},
      {"accumulated and clipped", {.accumulate = 3, .clip_norm = 0.5, .path = kd::StepPath::eager}},
      {"empty shares", {.accumulate = 2}, 2},
      {"sparse and unused parameters", {}, 8, true},
      {"the same, accumulated", {.accumulate = 3, .clip_norm = 1}, 4, true},
  };
  return all;
}

void check_near(const kd::StateDict& result, const kd::StateDict& expected) {
  for (const auto& [name, tensor] : expected.tensors()) {
    CAPTURE(name, numbers_in(tensor), numbers_in(result.tensor(name)));
    CHECK(result.tensor(name).allclose(tensor, 0, 1e-5));
  }
}

}  // namespace

TEST_CASE("on any number of ranks, weights and metrics are those of one process", "[distributed]") {
  const int ranks = GENERATE(2, 3);
  const Setting& setting = settings().at(GENERATE(range(size_t{0}, settings().size())));
  CAPTURE(ranks, setting.name);
  const kd::StateDict alone = Replica(setting, std::make_shared<kd::ProcessGroup>(), 0).run();
  const auto results = on_ranks(ranks, [&](const auto& group) { return Replica(setting, group, group->rank()).run(); });
  check_near(results.front(), alone);
  for (const kd::StateDict& each : results) CHECK(identical(each.tensors(), results.front().tensors()));
}

TEST_CASE("a run resumes exactly on as many ranks, and correctly on another number", "[distributed]") {
  const Setting& setting = settings().at(GENERATE(2, 5));
  const int before = GENERATE(1, 3);
  CAPTURE(setting.name, before);
  const TemporaryFolder folder;
  const auto unbroken =
      on_ranks(before, [&](const auto& group) {
        Replica replica(setting, group, 0);
        replica.trainer.on(kd::iteration_completed.once(6), [&](kd::Engine& e) {  // In the middle of a window.
          const kd::StateDict state = e.save();
          if (group->rank() == before - 1) kd::write_checkpoint(folder / "saved", state);
        });
        return replica.run();
      }).front();
  for (const int after : {1, 2, 3}) {
    CAPTURE(after);
    const auto resumed = on_ranks(after, [&](const auto& group) {
                           Replica replica(setting, group, 9);
                           replica.trainer.load(kd::read_checkpoint(folder / "saved"));
                           return replica.run();
                         }).back();
    check_near(resumed, unbroken);
    if (after == before) CHECK(identical(resumed.tensors(), unbroken.tensors()));
  }
}

TEST_CASE("a bucket is on its way while backward is still running, and only once per window", "[distributed]") {
  struct Counting final : kd::ProcessGroup {
    [[nodiscard]] int size() const override { return 2; }
    Wait begin_sum(const at::Tensor& tensor) override {
      if (tensor.is_floating_point()) ++sums;
      return [] {};
    }
    std::vector<std::string> exchange(const std::string& bytes) override { return {bytes, bytes}; }
    int64_t sums = 0;
  };
  const auto group = std::make_shared<Counting>();
  const at::Tensor first = parameter({1});
  const at::Tensor last = at::ones({1 << 18}).requires_grad_();
  kd::Sgd optimizer(kd::NamedTensors{{"first", first}, {"last", last}}, {.lr = 0});
  kd::Update update(optimizer, {.accumulate = 2});
  Ints sums_by_first_layer;
  kd::Engine engine(
      [&] {
        const at::Tensor hidden = first.mul(2);
        hidden.register_hook([&](const at::Tensor&) { sums_by_first_layer.push_back(group->sums); });
        update(hidden.mul(last).sum());
      },
      {.group = group});
  engine.attach(update);
  engine.run({.iterations = 6});
  CHECK(sums_by_first_layer == Ints{0, 0, 2, 3, 4, 5});
  CHECK(group->sums == 6);
}

TEST_CASE("an overflow on one rank makes all of them skip the step", "[distributed]") {
  const auto results = on_ranks(2, [](const auto& group) {
    const at::Tensor weight = parameter({0});
    kd::Sgd optimizer(kd::NamedTensors{{"w", weight}}, {.lr = 1});
    kd::Update update(optimizer, {.loss_scale = kd::LossScaleOptions()});
    kd::Engine engine([&](const kd::Batch& batch) { update(weight.sum().mul(batch.number())); }, {.group = group});
    engine.attach(update);
    engine.run(group->rank() == 0 ? Numbers{1, 1, 2} : Numbers{3, 1e38, 4}, {.epochs = 1});
    return weight.item<double>();
  });
  CHECK(results == Numbers{-5, -5});
}

TEST_CASE("ranks' shares of the batches are the batches, with nothing added or left out", "[distributed]") {
  const int ranks = GENERATE(2, 3, 7);
  const kd::LoaderOptions options{.batch_size = GENERATE(1, 5, 8),
                                  .shuffle = true,
                                  .placement = GENERATE(kd::Placement::resident, kd::Placement::streamed)};
  const kd::Dataset data{{"input", at::arange(17)}};
  std::vector<Numbers> whole;
  for (const kd::Batch& batch : kd::Loader(data, options)) whole.push_back(numbers_in(batch["input"]));
  std::vector<Numbers> joined(whole.size());
  for (int rank = 0; rank < ranks; ++rank) {
    kd::Prefetch source(kd::Loader(data, options), {});
    source.shard(rank, ranks);
    size_t index = 0;
    for (const kd::Batch& batch : source)
      std::ranges::copy(numbers_in(batch["input"]), std::back_inserter(joined.at(index++)));
    CHECK(index == whole.size());
  }
  CHECK(joined == whole);
}

}  // namespace test
