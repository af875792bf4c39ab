#include <cmath>

#include "support/scores.hpp"

namespace test {

TEST_CASE("early stopping counts values, not epochs", "[handlers]") {
  ScoredRun run(Numbers(20, 1), kd::epoch_completed.every(2));
  run.engine.attach(kd::EarlyStopping({{"score"}, 3}));
  CHECK(run.run().status == kd::Status::terminated);
  CHECK(run.engine.epoch() == 8);
}

TEST_CASE("neither NaN nor a fall of a negative score counts as an improvement", "[handlers]") {
  const bool with_nan = GENERATE(false, true);
  ScoredRun run(with_nan ? Numbers{1, std::nan(""), std::nan(""), 0} : Numbers{-1, -1.05, -1.1, 5});
  const kd::MonitorOptions relative{"score", kd::Goal::maximize, 0.1, true};
  run.engine.attach(kd::EarlyStopping({with_nan ? kd::MonitorOptions{"score"} : relative, 2}));
  CHECK(run.run().epoch == 3);
}

TEST_CASE("early stopping restores the best weights, and makes the same decision after any resume", "[handlers]") {
  const Numbers scores{5, 3, 2.95, 4, 1, 0};  // The third is the best, but gains less than the threshold.
  const TemporaryFolder folder;
  const int64_t first_part = GENERATE(1, 2, 3, 6);
  for (const int64_t epochs : {first_part, int64_t{6}, int64_t{6}}) {
    ScoredRun run(scores);
    run.engine.attach(kd::EarlyStopping({{.metric = "score", .threshold = 0.1}, 2, true}));
    run.engine.attach(kd::Checkpoint(folder.path, {.resume = true}));
    CHECK(run.engine.run(Ints{0}, {.epochs = epochs}).epoch == std::min<int64_t>(epochs, 4));
    CHECK(run.weight.item<int64_t>() == std::min<int64_t>(epochs, 3));
  }
  CHECK(kd::read_checkpoint(kd::checkpoints_in(folder.path).back()).tensor("objects/model/tensor").item<int>() == 4);
}

TEST_CASE("a stopped run goes on with more patience, or with another goal", "[handlers]") {
  const TemporaryFolder folder;
  const auto last_epoch = [&](kd::Goal goal, int64_t patience) {
    ScoredRun run({1, 2, 3, 4, 5, 6});
    run.engine.attach(kd::EarlyStopping({{"score", goal}, patience}));
    run.engine.attach(kd::Checkpoint(folder.path, {.resume = true}));
    return run.run().epoch;
  };
  const CapturedWarnings warnings;
  CHECK(last_epoch(kd::Goal::minimize, 1) == 2);
  CHECK(last_epoch(kd::Goal::minimize, 3) == 4);
  CHECK(last_epoch(kd::Goal::maximize, 1) == 6);
  CHECK_THAT(warnings.text, has("starts afresh"));
}

TEST_CASE("a misspelt metric is pointed out", "[handlers]") {
  const CapturedWarnings warnings;
  ScoredRun run({1, 1});
  run.engine.attach(kd::EarlyStopping({.monitor = {"scor"}}));
  run.run();
  CHECK_THAT(warnings.text, has("\"scor\" never came") && has("score"));
}

TEST_CASE("a run that is out of time stops, and each resume gets further", "[handlers]") {
  const TemporaryFolder folder;
  for (const int64_t attempt : {1, 2, 3, 4}) {
    Recorder run;
    const auto limit = run.engine.attach(kd::TimeLimit(std::chrono::nanoseconds(1)));
    run.engine.attach(kd::Checkpoint(folder.path, {.when = kd::iteration_completed, .resume = true}));
    CHECK(run.engine.run(Ints{0, 1, 2}, {.epochs = 5}).status == kd::Status::terminated);
    CHECK(limit->has_stopped());
    CHECK(run.seen == Ints{(attempt - 1) % 3});
  }
}

TEST_CASE("a monitor with no goal takes the metric's own, also after a resume", "[handlers]") {
  const TemporaryFolder folder;
  for (const int64_t epochs : {2, 3}) {
    kd::Engine evaluator(
        [](const kd::Batch& batch) { return kd::Output{{"prediction", batch["input"]}, {"target", batch["target"]}}; });
    evaluator.add_metric("accuracy", kd::Accuracy());
    // Only the second epoch's prediction is right.
    std::vector<kd::Batch> data{{{"input", floats({0, 1}).view({1, 2})}, {"target", labels({0})}}};
    kd::Engine trainer([&](kd::Engine& e) { data[0]["target"].fill_(e.epoch() == 2 ? 1 : 0); });
    trainer.attach(kd::Validation(evaluator, data));
    const auto best = trainer.attach(kd::BestWeights({"val/accuracy"}, {{"weight", floats({0})}}));
    trainer.attach(kd::Report(folder / "report.html", {.monitor = kd::MonitorOptions{"val/accuracy"}}));
    trainer.attach(kd::Checkpoint(folder / "checkpoints", {.resume = true}));
    trainer.run({.epochs = epochs, .epoch_length = 1});
    CHECK(best->stamp()->epoch == 2);
    CHECK_THAT(read_file(folder / "report.html"), has("Best epoch: 2, by highest val/accuracy"));
  }
}

}  // namespace test
