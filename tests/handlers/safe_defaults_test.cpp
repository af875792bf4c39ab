// What a program gets that sets no option: nothing is lost, and nothing goes wrong in silence.
#include <cmath>
#include <iostream>

#include <c10/util/ScopeExit.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/modulelist.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/rnn.h>

#include "support/scores.hpp"

namespace test {
namespace {

// SGD at a rate of 1 on one weight, whose gradient is the batch's number.
struct Descent {
  explicit Descent(const kd::UpdateOptions& options = {}) : update(optimizer, options) { engine.attach(update); }

  at::Tensor weight = parameter({0});
  kd::Sgd optimizer{kd::NamedTensors{{"w", weight}}, {.lr = 1}};
  kd::Update update;
  std::function<void()> in_forward = [] {};
  kd::Engine engine{[this](const kd::Batch& batch) {
    in_forward();
    update(weight.sum().mul(batch.number()), 1);
  }};
};

Ints saved_steps(const std::filesystem::path& folder) {
  Ints steps;
  for (const auto& path : kd::checkpoints_in(folder))
    steps.push_back(kd::read_checkpoint(path).integer("engine/global_step"));
  return steps;
}

// Logs its scores in two formats.
void run_with_logs(const TemporaryFolder& folder, const Numbers& scores, const std::string& checkpoints) {
  ScoredRun run(scores);
  run.engine.attach(kd::JsonLinesLogger(folder / "log.jsonl"));
  run.engine.attach(kd::CsvLogger(folder / "log.csv"));
  run.engine.attach(kd::Checkpoint(folder / checkpoints, {.resume = true}));
  run.run();
}

struct Tally {
  void attach(kd::Engine& engine) {
    engine.on(kd::iteration_completed, [this] { ++count; });
  }
  [[nodiscard]] kd::StateDict save() const {
    kd::StateDict state;
    state.set("count", count);
    return state;
  }
  void load(const kd::StateDict& state) { count = state.integer("count"); }
  int64_t count = 0;
};
struct RespeltTally : Tally {};
struct NamedTally : Tally {
  static constexpr std::string_view name = "Tally";
};

struct Denoiser : torch::nn::Module {
  [[nodiscard]] at::Tensor forward(const at::Tensor& x, const at::Tensor& t) const { return x.mul(w).add(t); }
  at::Tensor w = register_parameter("w", floats({3}));
};

// After its two steps the weight is -6, and the average is -4.
struct AveragedDescent : Descent {
  AveragedDescent() {
    engine.track("model", weight);
    engine.attach(average);
  }
  kd::WeightAverage average{kd::Model(nullptr, kd::NamedTensors{{"w", weight}}), {.decay = 0.5, .ramp_up = false}};
  Numbers data{2, 4};
};

}  // namespace

TEST_CASE("warnings go to stderr, until a null sink silences them", "[handlers]") {
  std::ostringstream printed;
  const auto restore = c10::make_scope_exit([before = std::cerr.rdbuf(printed.rdbuf())] { std::cerr.rdbuf(before); });
  kd::warn("one");
  const kd::WarningSink usual = kd::set_warning_sink(nullptr);
  kd::warn("two");
  kd::set_warning_sink(usual);
  CHECK(printed.str() == "kindling: warning: one\n");
}

TEST_CASE("without a NanGuard, a run that has diverged evicts no good checkpoint", "[handlers]") {
  const TemporaryFolder folder;
  const CapturedWarnings warnings;
  // In a window of 4, only the accumulated gradient is spoilt at first.
  Descent run({.accumulate = GENERATE(1, 4)});
  run.engine.on(kd::iteration_completed, [](kd::Engine& e) { e.publish("score", -static_cast<double>(e.iteration())); },
                {kd::Stage::evaluation});
  const auto saver = run.engine.attach(
      kd::Checkpoint(folder.path, {.when = kd::iteration_completed, .keep = 1, .keep_best = 1, .monitor = {"score"}}));
  run.engine.run(Numbers{1, 1, GENERATE(std::nan(""), HUGE_VAL), 1, 1});
  CHECK(saved_steps(folder.path) == Ints{2});
  CHECK(saver->best_file() == kd::checkpoints_in(folder.path).front());
  CHECK_THAT(warnings.text, has("diverged") && has("after iteration 3"));
  CHECK(std::ranges::count(warnings.text, '\n') == 1);
}

TEST_CASE("a mask of infinities is saved, also after a resume", "[handlers]") {
  const TemporaryFolder folder;
  for (const int64_t epochs : {2, 4}) {
    Descent run;
    run.engine.track("mask", floats({0, -HUGE_VAL}));
    run.engine.attach(kd::Checkpoint(folder.path, {.keep = 1, .resume = true}));
    run.engine.run(Numbers{1}, {.epochs = epochs});
    CHECK(saved_steps(folder.path) == Ints{epochs});
  }
}

TEST_CASE("a resume sets aside the logs that no checkpoint leads on from", "[handlers]") {
  const TemporaryFolder folder;
  const CapturedWarnings warnings;
  const std::string log = GENERATE("log.jsonl", "log.csv");
  run_with_logs(folder, {11}, "first");
  const std::string first = read_file(folder / log);
  run_with_logs(folder, {22, 33}, "second");
  const std::string second = read_file(folder / log);
  CHECK(read_file(folder / (log + ".old-1")) == first);
  CHECK_THAT(second, has("22") && has("33") && !has("11"));

  // This run has a checkpoint, but the log is the second run's by now.
  run_with_logs(folder, {11, 44}, "first");
  CHECK(read_file(folder / (log + ".old-1")) == first);
  CHECK(read_file(folder / (log + ".old-2")) == second);
  CHECK_THAT(read_file(folder / log), has("44") && !has("22"));
}

TEST_CASE("if every checkpoint is damaged, a resume is refused and changes nothing", "[handlers]") {
  const TemporaryFolder folder;
  const CapturedWarnings warnings;
  run_with_logs(folder, {1, 2}, "checkpoints");
  for (const auto& path : kd::checkpoints_in(folder / "checkpoints")) std::filesystem::resize_file(path, 100);
  const Strings files = folder.list("checkpoints");
  const std::string log = read_file(folder / "log.csv");
  CHECK_THROWS_WITH(run_with_logs(folder, {1, 2}, "checkpoints"), has("every checkpoint") && has("to start over"));
  CHECK(folder.list("checkpoints") == files);
  CHECK(read_file(folder / "log.csv") == log);
}

TEST_CASE("a step that changes what would not be saved is refused at its first iteration", "[handlers]") {
  const TemporaryFolder folder;
  Descent run;
  torch::nn::BatchNorm1d norm(1);
  const at::Tensor other = floats({0});
  std::function<void()> track;
  SECTION("BatchNorm's statistics, though the optimizer's model is tracked") {
    run.engine.track("model", run.weight);
    run.in_forward = [&] { norm(floats({1, 2}).view({2, 1})); };
    track = [&] { run.engine.track("norm", norm); };
  }
  SECTION("a buffer of an untracked model") {
    run.in_forward = [&] { other.add_(1); };
    track = [&] { run.engine.track("buffer", other); };
  }
  SECTION("a parameter of an untracked optimizer") {
    run.engine.track("model", run.weight);
    other.requires_grad_();
    run.in_forward = [&] { other.sub(1).sum().backward(), other.detach().sub_(other.grad()); };
    track = [&] { run.engine.track("other", other); };
  }
  run.engine.attach(kd::Checkpoint(folder.path));
  CHECK_THROWS_WITH(run.engine.run(Numbers{1, 1, 1}), has("would not be saved") && has("engine.track"));
  CHECK(run.engine.iteration() == 1);
  CHECK(folder.list().empty());
  CHECK_THROWS_WITH(run.engine.save(), has("would not be saved"));
  track();
  CHECK_NOTHROW(run.engine.save());
}

TEST_CASE("a step may change scratch memory, its batch, and what any tracked object saves", "[handlers]") {
  struct Keeper {
    [[nodiscard]] kd::StateDict save() const {
      kd::StateDict state;
      state.set("total", total);
      return state;
    }
    void load(const kd::StateDict& state) const { total.copy_(state.tensor("total")); }
    at::Tensor total = floats({0});
  };
  const auto keeper = std::make_shared<Keeper>();
  const at::Tensor scratch = floats({0});
  const at::Tensor weight = parameter({0});
  kd::Sgd optimizer(kd::NamedTensors{{"w", weight}}, {.lr = 1});
  kd::Update update(optimizer);
  kd::Engine engine([&](const kd::Batch& batch) {
    keeper->total.add_(scratch.copy_(batch["input"].mul_(2)).add_(1));
    update(weight.sum());
  });
  engine.attach(update);
  engine.track("keeper", keeper);
  engine.run(std::vector{floats({1}), floats({2})});
  CHECK(numbers_in(engine.save().tensor("objects/keeper/total")) == Numbers{3 + 5});
}

TEST_CASE("state under a type's spelling is never left unclaimed while a handler starts afresh", "[handlers]") {
  const auto saved_with = [](auto handler) {
    kd::Engine engine([] {});
    engine.attach(std::move(handler));
    engine.run({.iterations = 3});
    return engine.save();
  };
  kd::StateDict state = saved_with(Tally());
  if (GENERATE(false, true)) {  // As release 0.2.0 marked an object.
    state.set("objects/" + kd::detail::attachment_name<Tally>(), true);
  }
  const CapturedWarnings warnings;
  kd::Engine engine([] {});
  CHECK_NOTHROW(engine.load(state));  // The handler has been removed.

  engine.attach(RespeltTally());
  CHECK_THROWS_WITH(engine.load(state), has("RespeltTally") && has("::Tally") && has("std::string_view name"));
  CHECK_NOTHROW(engine.load(saved_with(NamedTally())));
  CHECK_THAT(warnings.text, has("starts afresh"));
}

TEST_CASE("an evaluator's last handler sees the average, also after it has carried on from a failure", "[handlers]") {
  AveragedDescent run;
  run.engine.run(run.data);
  Numbers seen;
  const auto look = [&] { seen.push_back(run.weight.item<double>()); };
  kd::Engine evaluator([&](const kd::Batch& batch) { batch.number() == 0 ? throw std::runtime_error("bad") : look(); });
  run.average.use_in(evaluator);
  evaluator.on(kd::completed | kd::exception_raised, look, {kd::Stage::checkpoint});
  const kd::Handle carries_on = evaluator.on(kd::exception_raised, [](kd::Engine& e) { e.carry_on(); });
  evaluator.run(Ints{0, 1});
  CHECK(seen == Numbers{-4, -4, -4});
  CHECK(run.weight.item<double>() == -6);
  carries_on.remove();
  CHECK_THROWS_WITH(evaluator.run(Ints{0}), "bad");
  CHECK(run.weight.item<double>() == -6);
}

TEST_CASE("a scope swaps the average in, and a run that is saved in it resumes from its own weights", "[handlers]") {
  AveragedDescent run;
  run.engine.run(run.data);
  kd::Engine evaluator([] {});
  run.average.use_in(evaluator);
  kd::StateDict state;
  {
    const auto averaged = run.average.swap_in();
    evaluator.run(Ints{0});
    CHECK(run.weight.item<double>() == -4);
    state = run.engine.save();
  }
  CHECK(run.weight.item<double>() == -6);

  AveragedDescent resumed;
  resumed.engine.load(state);
  resumed.engine.run(resumed.data, {.epochs = 2});
  CHECK(resumed.weight.item<double>() == -12);
}

TEST_CASE("what needs only a module's tensors takes a module with any forward, or none", "[handlers]") {
  const auto denoiser = std::make_shared<Denoiser>();
  CHECK(numbers_in(kd::WeightAverage(denoiser).weights()["w"]) == Numbers{3});
  CHECK(kd::WeightAverage(torch::nn::LSTM(1, 1)).weights().size() == 4);
  CHECK(kd::WeightAverage(torch::nn::ModuleList(torch::nn::Linear(1, 1))).weights().size() == 2);
  CHECK_THROWS_WITH(kd::Model(denoiser)(floats({1})), has("kd::Model(function_of_the_batch, module)"));
}

TEST_CASE("a model that validates with dropout, or is never updated, is warned of", "[handlers]") {
  const bool is_careful = GENERATE(false, true);
  const kd::Model model = kd::mlp({.inputs = 3, .hidden = {8}, .outputs = 1, .dropout = 0.5});
  kd::Sgd optimizer(model.parameters());
  kd::Update update(optimizer);
  kd::Engine evaluator([&](const kd::Batch& batch) { return kd::Output{{"prediction", model(batch)}}; });
  kd::Engine trainer([&](const kd::Batch& batch) {
    if (is_careful) update(model(batch).mean());
  });
  trainer.attach(update);
  if (is_careful) trainer.track("model", model);
  const std::vector batches{kd::Batch{{"input", at::ones({4, 3})}}};
  trainer.attach(kd::Validation(evaluator, batches));
  const CapturedWarnings warnings;
  trainer.run(batches);
  if (is_careful) {
    CHECK(warnings.text.empty());
  } else {
    CHECK_THAT(warnings.text, has("dropout may be on") && has("never been called"));
  }
}

}  // namespace test
