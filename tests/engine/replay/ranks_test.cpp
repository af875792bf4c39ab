#include <ATen/ops/embedding.h>

#include "support/ranks.hpp"

namespace test {
namespace {

struct RankSetting {
  const char* name;
  kd::SupervisedOptions step{};
  int64_t batch_size = 8;
  /// At 512, the gradients fill two buckets.
  int64_t width = 6;
};

// A classifier of 91 rows, some of whose labels do not count. One of its weights is never used.
struct RankRun {
  RankRun(const RankSetting& setting, std::shared_ptr<kd::ProcessGroup> group, kd::StepPath path)
      : model(make_model(setting.width)),
        loader(make_data(), {.batch_size = setting.batch_size, .shuffle = true}),
        trainer(kd::supervised_step(model, optimizer, kd::loss::cross_entropy, with_path(setting.step, path)),
                {.group = std::move(group)}) {
    trainer.add_metric("loss", kd::Average("loss"));
    trainer.on(kd::iteration_completed, [this] { has_replayed |= trainer.step_report().path == kd::StepPath::graph; });
  }

  static kd::SupervisedOptions with_path(kd::SupervisedOptions options, kd::StepPath path) {
    options.path = path;
    return options;
  }

  static kd::Dataset make_data() {
    const at::Tensor classes = at::randint(3, {91}, seeded(1), at::kLong);
    return {{"input", at::randn({91, 3}, seeded(2))},
            {"target", classes.masked_fill(at::arange(91).remainder(5).eq(0), -100)}};
  }

  static kd::Model make_model(int64_t width) {
    kd::Model net = kd::mlp({.inputs = 3, .hidden = {width, width}, .outputs = 3, .activation = kd::Activation::tanh});
    const at::Generator random = seeded(0);
    for (const auto& each : net.tensors()) each.tensor.detach().copy_(at::randn(each.tensor.sizes(), random).mul(0.1));
    return net;
  }

  kd::NamedTensors with_unused() const {
    kd::NamedTensors all = model.parameters();
    all.add("unused", unused);
    return all;
  }

  kd::NamedTensors run() {
    trainer.run(loader, {.epochs = 5});
    kd::NamedTensors result = with_unused();
    result.add("loss", trainer.metric("loss").tensor());
    return result;
  }

  kd::Model model;
  at::Tensor unused = parameter({1});
  kd::AdamW optimizer{with_unused(), {.lr = 0.01}};
  kd::Loader loader;
  kd::Engine trainer;
  bool has_replayed = false;
};

// One weight that falls by the mean of the ranks' numbers at each step, which `extra` may add to.
struct RankCounter {
  using Extra = std::function<at::Tensor(const at::Tensor& loss)>;

  RankCounter(const std::shared_ptr<kd::ProcessGroup>& group, const Extra& extra)
      : engine(kd::CapturedStep([this, extra](const kd::Batch& batch) -> kd::Output {
                 ++calls;
                 if (batch.size() == 0) return update.pass(), kd::Output{{"loss", 0.0}};
                 const at::Tensor loss = extra(batch["input"].mul(w).mean());
                 update(loss);
                 return {{"loss", loss}};
               }),
               {.group = group}) {
    engine.attach(update);
  }

  void run(int64_t batch_size = 4) {
    engine.run(kd::Loader({{"input", at::arange(10 * batch_size, at::kFloat)}}, {.batch_size = batch_size}));
  }

  at::Tensor w = parameter({0});
  at::Tensor other = parameter({0});
  kd::Sgd optimizer{{{"w", w}, {"other", other}}, {.lr = 1}};
  kd::Update update{optimizer};
  int calls = 0;
  kd::Engine engine;
};

// Ranks that are threads share the sink of warnings.
class NoWarnings {
 public:
  NoWarnings() = default;
  NoWarnings(const NoWarnings&) = delete;
  NoWarnings& operator=(const NoWarnings&) = delete;
  ~NoWarnings() { kd::set_warning_sink(outer_); }

 private:
  kd::WarningSink outer_ = kd::set_warning_sink([](const std::string& /*message*/) {});
};

}  // namespace

TEST_CASE("replayed ranks give the bits of eager ranks, also across a resume", "[replay]") {
  const int ranks = GENERATE(2, 3);
  // With batches of 9 or 10, the last has one row. With 8 it has three, so that only some ranks' shares are short.
  const RankSetting setting = GENERATE(
      RankSetting{"plain"}, RankSetting{"several buckets", {.clip_norm = 0.1}, 10, 512},
      RankSetting{"accumulated", {.accumulate = 3, .clip_value = 0.01}, 9},
      RankSetting{"often empty", {.accumulate = 2}, 2},
      RankSetting{"scaled", {.accumulate = 2, .precision = kd::Precision::float16, .loss_scale = {.initial = 1e7}}});
  CAPTURE(ranks, setting.name);
  const TemporaryFolder folder;
  const auto eager =
      on_ranks(ranks, [&](const auto& group) { return RankRun(setting, group, kd::StepPath::eager).run(); });
  for (const bool resumes : {false, true}) {
    const auto results = on_ranks(ranks, [&](const auto& group) {
      RankRun run(setting, group, kd::StepPath::graph);
      if (resumes) run.trainer.load(kd::read_checkpoint(folder / "saved"));
      run.trainer.on(kd::iteration_completed, [&](kd::Engine& e) {
        if (e.iteration() != 19) return;
        if (const kd::StateDict state = e.save(); group->rank() == 0) kd::write_checkpoint(folder / "saved", state);
      });
      kd::NamedTensors result = run.run();
      return std::pair(std::move(result), run.has_replayed);
    });
    CHECK(results.front().second);
    for (const auto& [result, has_replayed] : results) CHECK(identical(result, eager.front()));
  }
  CHECK(numbers_in(eager.front()["unused"]) == Numbers{1});
}

TEST_CASE("a rank may record again while the others replay", "[replay]") {
  const RankSetting setting{"plain", {}, 4};
  const auto trained = [&](kd::StepPath path) {
    return on_ranks(2, [&](const auto& group) {
      RankRun run(setting, group, path);
      const at::Tensor first = run.model.parameters().begin()->tensor;
      if (group->rank() == 1)
        run.trainer.on(kd::iteration_completed.every(13), [&] { first.set_data(first.detach().clone()); });
      run.trainer.on(kd::iteration_completed.once(50), [&] { first.requires_grad_(false); });
      return run.run();
    });
  };
  CHECK(identical(trained(kd::StepPath::graph).back(), trained(kd::StepPath::eager).back()));
}

TEST_CASE("a captured step is replayed on ranks, whose shares may be empty", "[replay]") {
  const int64_t batch_size = GENERATE(2, 4);
  const auto results = on_ranks(3, [&](const auto& group) {
    RankCounter counter(group, std::identity());
    counter.run(batch_size);
    return Numbers{counter.w.item<double>(), static_cast<double>(counter.calls)};
  });
  // The sum of the batches' means. The first step makes the buckets, and three more warm up.
  const double weight = batch_size == 2 ? -95 : -195;
  for (int rank = 0; rank < 3; ++rank) CHECK(results[rank][0] == Approx(weight));
  CHECK(std::ranges::count(results, 4, [](const Numbers& each) { return each[1]; }) ==
        std::min<int64_t>(batch_size, 3));
}

TEST_CASE("what one rank cannot replay, no rank does", "[replay]") {
  const NoWarnings quiet;
  const std::string cause = GENERATE("reads a value", "collective call", "not dense");
  const auto results = on_ranks(2, [&](const auto& group) {
    const at::Tensor table = at::zeros({2, 1}).requires_grad_();
    RankCounter counter(group, [&](const at::Tensor& loss) {
      if (cause == "collective call") group->sum({loss.detach().clone()});
      if (group->rank() == 0) return loss;
      if (cause == "reads a value") static_cast<void>(loss.item());
      return cause == "not dense" ? loss.add(at::embedding(table, labels({0}), -1, false, /*sparse=*/true).sum())
                                  : loss;
    });
    counter.run();
    return std::tuple(counter.w.item<double>(), counter.calls, counter.engine.step_report().reason);
  });
  for (const auto& [weight, calls, reason] : results) {
    CHECK(weight == -195);
    CHECK(calls == 10);
    CHECK_THAT(reason, has("cannot be replayed") && has(cause));
  }
}

TEST_CASE("a replaying rank notices that another has failed, or has other gradients", "[replay]") {
  const bool fails = GENERATE(false, true);
  const auto failures = on_ranks(2, [&](const auto& group) -> std::string {
    const at::Tensor* other = nullptr;
    RankCounter counter(group, [&](const at::Tensor& loss) { return loss.add(other->sum()); });
    other = &counter.other.requires_grad_(false);
    counter.engine.on(kd::iteration_started.once(8), [&] {
      if (group->rank() == 1 && fails) throw std::runtime_error("out of cheese");
      if (group->rank() == 1) counter.other.requires_grad_(true);
    });
    try {
      counter.run();
    } catch (const std::exception& error) {
      return error.what();
    }
    return {};
  });
  for (const std::string& failure : failures)
    CHECK_THAT(failure, has(fails ? "out of cheese" : "has gradients for other parameters"));
}

}  // namespace test
