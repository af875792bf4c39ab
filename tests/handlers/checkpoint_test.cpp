#include <cmath>

#include <ATen/Context.h>

#include "support/limits.hpp"
#include "support/scores.hpp"

namespace test {
namespace {

Strings step_files(const Ints& steps) {
  Strings names;
  for (const int64_t step : steps)
    names.push_back(c10::str("step-", c10::str(1'000'000'000 + step).substr(1), ".safetensors"));
  return names;
}

kd::MonitorOptions highest_score() { return {"score", kd::Goal::maximize}; }

// Dropout, shuffling, augmentation, Adam, a schedule, accumulation, an average and logs: 3 epochs of 4 steps.
struct LoggedTraining {
  LoggedTraining(const std::filesystem::path& folder, uint64_t seed, const kd::Trigger& when)
      : model((at::manual_seed(seed), kd::mlp({.inputs = 3, .hidden = {8}, .outputs = 1, .dropout = 0.2}))) {
    const kd::LoggerOptions all{.when = kd::iteration_completed | kd::epoch_completed,
                                .outputs = {"loss"},
                                .learning_rates = true,
                                .weights = kd::LogDetail::total,
                                .gradients = kd::LogDetail::tensors};
    trainer.attach(kd::Checkpoint(folder / "checkpoints", {.when = when, .resume = true}));
    trainer.add_metric("loss", kd::Average("loss"));
    evaluator.add_metric("loss", kd::Average("loss"));
    trainer.attach(kd::JsonLinesLogger(folder / "log.jsonl", all));
    trainer.attach(kd::CsvLogger(folder / "log.csv", all));
    trainer.attach(kd::Schedule(optimizer, kd::schedule::Cosine()));
    trainer.attach(kd::Validation(evaluator, kd::Loader(data)));
    trainer.attach(average)->use_in(evaluator);
    trainer.attach(store);
  }

  kd::Status run() {
    const auto add_noise = [](kd::Batch& batch, const kd::Randomness& random) {
      batch.set({"input", batch["input"].add(random.uniform(3), 0.1)});
    };
    return trainer.run(kd::Loader(data, {.batch_size = 8, .shuffle = true, .transform = add_noise}), {.epochs = 3})
        .status;
  }

  kd::Dataset data = kd::synthetic({.rows = 30});
  kd::Model model;
  kd::Adam optimizer{model.parameters(), {.lr = 0.05}};
  kd::WeightAverage average{model};
  kd::OutputStore store{{"prediction"}};
  kd::Engine evaluator{kd::evaluation_step(model, kd::loss::mse)};
  kd::Engine trainer{kd::supervised_step(model, optimizer, kd::loss::mse, {.accumulate = 3})};
};

}  // namespace

TEST_CASE("stopped or crashed after any step, a run resumes to the same weights and logs", "[handlers]") {
  const int64_t period = GENERATE(1, 4, 5);
  const bool crashes = GENERATE(false, true);
  const TemporaryFolder whole;
  LoggedTraining unbroken(whole.path, 0, kd::iteration_completed.every(period));
  unbroken.run();

  for (int64_t k = 1; k <= 12; ++k) {
    CAPTURE(period, crashes, k);
    const TemporaryFolder folder;
    LoggedTraining first(folder.path, 0, kd::iteration_completed.every(period));
    if (crashes) {
      // After the epoch's row too, where there is one.
      const auto at_k = [k](kd::Engine& e) { return e.iteration() == k; };
      first.trainer.on(kd::batch_started.when(at_k) | kd::completed, [] { throw std::runtime_error("crash"); },
                       {kd::Stage::step});
      CHECK_THROWS_WITH(first.run(), "crash");
    } else {
      first.trainer.on(kd::iteration_completed.once(k), [](kd::Engine& e) { e.interrupt(); });
      CHECK(first.run() == kd::Status::interrupted);
    }
    const bool has_checkpoint = !crashes || k >= period;
    LoggedTraining second(folder.path, has_checkpoint ? 99 : 0, kd::iteration_completed.every(period));
    CHECK(second.run() == kd::Status::completed);
    CHECK(identical(second.model.tensors(), unbroken.model.tensors()));
    CHECK(identical(second.average.weights(), unbroken.average.weights()));
    CHECK(second.store["prediction"].equal(unbroken.store["prediction"]));
    CHECK(read_file(folder / "log.jsonl") == read_file(whole / "log.jsonl"));
    CHECK(read_file(folder / "log.csv") == read_file(whole / "log.csv"));
  }
}

TEST_CASE("the latest checkpoints are kept, and other files are left alone", "[handlers]") {
  const TemporaryFolder folder;
  folder.write("step-1.safetensors", "mine");
  ScoredRun run({1, 1, 1, 1, 1});
  run.engine.attach(kd::Checkpoint(folder.path));
  run.run();
  Strings expected = step_files({4, 5});
  expected.emplace_back("step-1.safetensors");
  CHECK(folder.list() == expected);
}

TEST_CASE("the best checkpoints are kept, and NaN is never among them", "[handlers]") {
  const TemporaryFolder folder;
  const double nan = std::nan("");
  SECTION("the best one") {
    ScoredRun run({nan, 0.5, nan, 0.7, 0.6});
    const auto saver =
        run.engine.attach(kd::Checkpoint(folder.path, {.keep = 1, .keep_best = 1, .monitor = highest_score()}));
    run.run();
    CHECK(folder.list() == step_files({4, 5}));
    CHECK(numbers_in(kd::read_checkpoint(*saver->best_file()).tensor("objects/model/tensor")) == Numbers{4});
  }
  SECTION("the best two, with a tie") {
    ScoredRun run({0.5, 0.5, 0.6, 0.7});
    run.engine.attach(kd::Checkpoint(folder.path, {.keep = 1, .keep_best = 2, .monitor = highest_score()}));
    run.run();
    CHECK(folder.list() == step_files({3, 4}));
  }
  SECTION("across a resume") {
    for (const Numbers& scores : {Numbers{0.1, 0.9, 0.2}, Numbers{0, 0, 0, 0.8, 0.3}}) {
      ScoredRun run(scores);
      run.engine.attach(
          kd::Checkpoint(folder.path, {.keep = 1, .keep_best = 1, .monitor = highest_score(), .resume = true}));
      run.run();
    }
    CHECK(folder.list() == step_files({2, 5}));
  }
}

TEST_CASE("when a save hits a full disk, the error is reported and the one before it stays", "[handlers]") {
  const TemporaryFolder folder;
  ScoredRun run({1, 1});
  run.engine.attach(kd::Checkpoint(folder.path, {.keep = 1}));
  run.engine.run(Ints{0}, {.epochs = 1});
  std::string error;
  try {
    const FullDisk full(100);
    run.run();
  } catch (const kd::Error& failure) {
    error = failure.what();
  }
  CHECK_THAT(error, has("cannot write") && has("step-000000002"));
  CHECK(folder.list() == step_files({1}));
  CHECK(kd::read_checkpoint(kd::checkpoints_in(folder.path).front()).integer("engine/epoch") == 1);
}

TEST_CASE("a folder that cannot be used is refused before the first step", "[handlers]") {
  const TemporaryFolder folder;
  ScoredRun run({1, 1});
  run.engine.attach(kd::Checkpoint(folder.path));
  SECTION("it is read-only") {
    const ReadOnlyFolder read_only(folder.path);
    CHECK_THROWS_WITH(run.run(), has("cannot write to the folder") && has("Permission denied"));
  }
  ScoredRun other({1, 1, 1});
  other.engine.attach(kd::Checkpoint(folder.path));
  SECTION("it holds another run") {
    other.run();
    CHECK_THROWS_WITH(run.run(), has("another run's checkpoints"));
    CHECK(folder.list() == step_files({2, 3}));
  }
  SECTION("another trainer is using it") {
    other.engine.start();
    CHECK_THROWS_WITH(run.run(), has("another trainer"));
  }
  CHECK(run.engine.iteration() == 0);
}

TEST_CASE("a resume passes over what is damaged or half written", "[handlers]") {
  const TemporaryFolder folder;
  ScoredRun first({1, 1, 1});
  first.engine.attach(kd::Checkpoint(folder.path));
  first.run();
  const std::string newest = step_files({3}).front();
  std::string bytes = read_file(folder / newest);
  GENERATE(false, true) ? bytes.resize(bytes.size() / 2) : void(bytes[bytes.size() - 9] ^= 4);
  folder.write(newest, bytes);
  folder.write(".step-000000004.safetensors.77-1.partial", "half");

  const CapturedWarnings warnings;
  ScoredRun second({1, 1, 1, 1});
  int64_t resumed_at = -1;
  second.engine.on(kd::started, [&] { resumed_at = second.engine.iteration(); });
  second.engine.attach(kd::Checkpoint(folder.path, {.resume = true}));
  second.run();
  CHECK(resumed_at == 2);
  CHECK(numbers_in(second.weight) == Numbers{4});
  CHECK_THAT(warnings.text, has("damaged") && has(newest));
  CHECK(folder.list() == Strings{newest, newest + ".damaged", step_files({4}).front()});
}

TEST_CASE("weights that are no longer finite never replace a checkpoint", "[handlers]") {
  const TemporaryFolder folder;
  const at::Tensor weight = parameter({1});
  kd::Sgd optimizer(kd::NamedTensors{{"w", weight}}, {.lr = 1});
  kd::Update update(optimizer);
  kd::Engine engine([&](const kd::Batch& batch) -> kd::Output {
    const at::Tensor loss = weight.sum().mul(batch.number());
    update(loss);
    return {{"loss", loss}};
  });
  engine.attach(update);
  engine.attach(kd::NanGuard());
  engine.attach(kd::Checkpoint(folder.path, {.when = kd::iteration_completed, .keep = 1}));
  CHECK_THROWS_AS(engine.run(Numbers{1, 1, std::nan(""), 1}, {.epochs = 1}), kd::Diverged);
  CHECK(folder.list() == step_files({2}));
}

TEST_CASE("SIGTERM during a step lets it end and be saved, however often it comes", "[handlers]") {
  const TemporaryFolder folder;
  int64_t finished = 0;
  kd::Engine engine([&](kd::Engine& e) {
    if (e.iteration() == 5) std::raise(SIGTERM);
    ++finished;
  });
  engine.on(kd::interrupted, [] { std::raise(SIGTERM); });
  engine.attach(kd::Checkpoint(folder.path));
  const kd::InterruptOnSignal signals(engine);
  CHECK(engine.run({.iterations = 100}).status == kd::Status::interrupted);
  CHECK(finished == 5);
  CHECK(signals.signal() == SIGTERM);
  CHECK(folder.list() == step_files({5}));
}

TEST_CASE("the best checkpoint by one metric outlives a resume that follows another", "[handlers]") {
  const TemporaryFolder folder;
  const CapturedWarnings warnings;
  for (const auto& [epochs, goal] :
       {std::pair{3, kd::Goal::maximize}, {5, kd::Goal::minimize}, {6, kd::Goal::minimize}}) {
    ScoredRun run({1, 9, 2, 3, 4, 5});
    run.engine.attach(
        kd::Checkpoint(folder.path, {.keep = 1, .keep_best = 1, .monitor = {"score", goal}, .resume = true}));
    run.engine.run(Ints{0}, {.epochs = epochs});
  }
  CHECK(folder.list() == step_files({2, 4, 6}));
}

}  // namespace test
