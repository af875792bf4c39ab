#pragma once

#include <ATen/Context.h>

#include "support/all_metrics.hpp"
#include "support/sinks.hpp"

namespace test {

/// The first accelerator: a GPU, or the simulated one. Without one, the test is skipped.
inline at::Device accelerator() {
  const at::Device device = kd::choose_device();
  if (device.is_cpu()) SKIP("there is no GPU");
  return device;
}

struct FullRunOptions {
  at::Device device = at::kCPU;
  kd::SupervisedOptions step{.clip_norm = 1};
  kd::Placement placement = kd::Placement::automatic;
  double dropout = 0;
  /// With 16 to a batch.
  int64_t rows = 100;
  kd::Transform transform{};
};

/// A trainer with many metrics and every handler, under the sync guard. A new handler joins the device tests by a line
/// in `attach_all_handlers`.
struct FullRun {
  explicit FullRun(const FullRunOptions& given)
      : options(given),
        model(make_model(given)),
        loader(make_data(given.rows), {.batch_size = 16,
                                       .shuffle = true,
                                       .device = given.device,
                                       .transform = given.transform,
                                       .placement = given.placement}),
        trainer(kd::supervised_step(model, optimizer, kd::loss::cross_entropy, given.step),
                {.check_sync = kd::SyncCheckOptions{kd::OnStall::raise, given.device}}) {
    trainer.add_metric("cost", kd::Average("loss"));
    // One of each family. Those that rank would jump with the rounding of a prediction.
    const Strings chosen{"average", "running_average", "loss",         "accuracy", "f1", "mae",
                         "r2",      "max_error",       "median_error", "entropy"};
    for (const MetricCase& each : all_metrics()) {
      if (std::ranges::count(chosen, each.name) == 0) continue;
      Strings inputs = each.inputs;
      std::ranges::replace(inputs, std::string("scores"), "prediction");
      trainer.add_metric(each.name, each.create(), {.inputs = inputs});
    }
    evaluator.add_metric("accuracy", kd::Accuracy());
    attach_all_handlers();
  }

  void attach_all_handlers() {
    trainer.attach(kd::Schedule(optimizer, kd::schedule::Cosine(), {.warmup = 5}));
    trainer.attach(kd::NanGuard({.every = 7}));
    trainer.attach(kd::Validation(evaluator, kd::Loader(make_data(20), {.device = options.device})));
    trainer.attach(kd::Progress({.stream = &progress, .period = std::chrono::milliseconds(5)}));
    trainer.attach(kd::Logger(log, {.when = kd::iteration_completed | kd::epoch_completed, .outputs = {"loss"}}));
    trainer.attach(kd::JsonLinesLogger(folder / "log.jsonl", {.when = kd::iteration_completed.every(10)}));
    trainer.attach(kd::CsvLogger(folder / "log.csv", {.when = kd::iteration_completed.every(10),
                                                      .learning_rates = true,
                                                      .weights = kd::LogDetail::histograms,
                                                      .gradients = kd::LogDetail::histograms}));
    trainer.attach(
        kd::Checkpoint(folder / "checkpoints", {.keep_best = 1, .monitor = {"val/accuracy", kd::Goal::maximize}}));
    trainer.attach(kd::EarlyStopping({{"val/accuracy", kd::Goal::maximize}, 1000}));
    trainer.attach(kd::BestWeights({"val/accuracy", kd::Goal::maximize}));
    trainer.attach(kd::WeightAverage(model));
    trainer.attach(kd::OutputStore({"prediction"}));
    trainer.attach(kd::TimeLimit(std::chrono::hours(1)));
    trainer.attach(kd::Timer());
    trainer.attach(kd::Report(folder / "report.html"));
    trainer.attach(kd::TensorBoardLogger(folder / "tensorboard"));
    trainer.attach(kd::Profiler({.device = options.device}));
  }

  static kd::Model make_model(const FullRunOptions& given) {
    at::manual_seed(1);
    kd::Model made = kd::mlp(
        {.inputs = 2, .hidden = {8}, .outputs = 4, .activation = kd::Activation::tanh, .dropout = given.dropout});
    made.to(given.device);
    return made;
  }

  static kd::Dataset make_data(int64_t rows) {
    kd::Dataset data = sample_outputs(rows, 2);
    data.add({"input", data["quantity"].values.mul(20).to(at::kChar), at::kFloat, 16});
    data.add({"target", data["label"].values});
    return data;
  }

  FullRunOptions options;
  TemporaryFolder folder;
  std::ostringstream progress;
  std::shared_ptr<MemorySink> log = std::make_shared<MemorySink>();
  kd::Model model;
  kd::Adam optimizer{model.parameters(), {.lr = 0.02}};
  kd::Loader loader;
  kd::Engine evaluator{kd::evaluation_step(model), {.exact = options.step.exact_replay}};
  kd::Engine trainer;
  std::optional<kd::EvaluationMode> mode;
};

/// Compares the weights, and every value that was logged.
inline void check_same_results(const FullRun& run, const FullRun& reference, double tolerance) {
  for (const auto& [name, tensor] : run.model.tensors())
    CHECK(tensor.cpu().allclose(reference.model.tensors()[name].cpu(), tolerance, tolerance));
  REQUIRE(run.log->rows.size() == reference.log->rows.size());
  Strings names{"val/accuracy", "output/loss"};
  for (const std::string& name : run.trainer.metric_names()) names.push_back("train/" + name);
  for (const std::string& name : names) {
    CAPTURE(name);
    REQUIRE_FALSE(run.log->column(name).empty());
    // The CPU adds the terms of R2 in one loop, and so in another order than a device's operators do.
    const bool adds_otherwise = name == "train/r2" && run.options.device != reference.options.device;
    const double own = adds_otherwise ? std::max(tolerance, 1e-13) : tolerance;
    CHECK(at::tensor(run.log->column(name), at::kDouble)
              .allclose(at::tensor(reference.log->column(name), at::kDouble), own, own));
  }
}

}  // namespace test
