// A program written against release 0.1.0. It stands for users' programs, so it is never edited: if it no longer builds
// or passes, the library has broken its promise. It takes a folder to write to.
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <numbers>
#include <sstream>

#include <nlohmann/json.hpp>
#include <torch/torch.h>

#include <kindling/apps/trainer/data.hpp>
#include <kindling/apps/trainer/input_reader.hpp>
#include <kindling/apps/trainer/predictor.hpp>
#include <kindling/apps/trainer/registry.hpp>
#include <kindling/apps/trainer/section.hpp>
#include <kindling/apps/trainer/task.hpp>
#include <kindling/apps/trainer/trainer.hpp>
#include <kindling/engine/batch.hpp>
#include <kindling/engine/borrow.hpp>
#include <kindling/engine/data/augment.hpp>
#include <kindling/engine/data/dataset.hpp>
#include <kindling/engine/data/fashion_mnist.hpp>
#include <kindling/engine/data/idx.hpp>
#include <kindling/engine/data/image_folder.hpp>
#include <kindling/engine/data/images.hpp>
#include <kindling/engine/data/loader.hpp>
#include <kindling/engine/data/npy.hpp>
#include <kindling/engine/data/pass.hpp>
#include <kindling/engine/data/prefetch.hpp>
#include <kindling/engine/data/random.hpp>
#include <kindling/engine/data/scaler.hpp>
#include <kindling/engine/data/source.hpp>
#include <kindling/engine/data/splits.hpp>
#include <kindling/engine/data/synthetic.hpp>
#include <kindling/engine/data/table.hpp>
#include <kindling/engine/data/table_encoding.hpp>
#include <kindling/engine/device/captured_step.hpp>
#include <kindling/engine/device/device.hpp>
#include <kindling/engine/device/generators.hpp>
#include <kindling/engine/device/host.hpp>
#include <kindling/engine/device/precision.hpp>
#include <kindling/engine/device/readback.hpp>
#include <kindling/engine/device/sync_guard.hpp>
#include <kindling/engine/distributed/launch.hpp>
#include <kindling/engine/distributed/process_group.hpp>
#include <kindling/engine/engine.hpp>
#include <kindling/engine/error.hpp>
#include <kindling/engine/events.hpp>
#include <kindling/engine/fields.hpp>
#include <kindling/engine/fused/activation.hpp>
#include <kindling/engine/fused/dense_step.hpp>
#include <kindling/engine/fused/fused_step.hpp>
#include <kindling/engine/handle.hpp>
#include <kindling/engine/io/checkpoint_file.hpp>
#include <kindling/engine/io/safetensors.hpp>
#include <kindling/engine/log.hpp>
#include <kindling/engine/loss.hpp>
#include <kindling/engine/metric.hpp>
#include <kindling/engine/metric_state.hpp>
#include <kindling/engine/model.hpp>
#include <kindling/engine/monitor.hpp>
#include <kindling/engine/named_tensors.hpp>
#include <kindling/engine/observer.hpp>
#include <kindling/engine/optim/clipping.hpp>
#include <kindling/engine/optim/curves.hpp>
#include <kindling/engine/optim/fused_optimizer.hpp>
#include <kindling/engine/optim/loss_scaler.hpp>
#include <kindling/engine/optim/optimizer.hpp>
#include <kindling/engine/optim/optimizers.hpp>
#include <kindling/engine/optim/schedule.hpp>
#include <kindling/engine/optim/update.hpp>
#include <kindling/engine/output.hpp>
#include <kindling/engine/state.hpp>
#include <kindling/engine/state_dict.hpp>
#include <kindling/engine/steps.hpp>
#include <kindling/engine/value.hpp>
#include <kindling/engine/version.hpp>
#include <kindling/handlers/best_weights.hpp>
#include <kindling/handlers/checkpoint.hpp>
#include <kindling/handlers/csv_logger.hpp>
#include <kindling/handlers/early_stopping.hpp>
#include <kindling/handlers/json_lines_logger.hpp>
#include <kindling/handlers/logger.hpp>
#include <kindling/handlers/lr_finder.hpp>
#include <kindling/handlers/mlflow_logger.hpp>
#include <kindling/handlers/nan_guard.hpp>
#include <kindling/handlers/nvtx_ranges.hpp>
#include <kindling/handlers/output_store.hpp>
#include <kindling/handlers/profile_report.hpp>
#include <kindling/handlers/profiler.hpp>
#include <kindling/handlers/progress.hpp>
#include <kindling/handlers/report.hpp>
#include <kindling/handlers/signals.hpp>
#include <kindling/handlers/table_logger.hpp>
#include <kindling/handlers/tensorboard_logger.hpp>
#include <kindling/handlers/time_limit.hpp>
#include <kindling/handlers/timer.hpp>
#include <kindling/handlers/validation.hpp>
#include <kindling/handlers/value_schedule.hpp>
#include <kindling/handlers/weight_average.hpp>
#include <kindling/kindling.hpp>
#include <kindling/metrics/accuracy.hpp>
#include <kindling/metrics/average.hpp>
#include <kindling/metrics/calibration.hpp>
#include <kindling/metrics/classification.hpp>
#include <kindling/metrics/curves.hpp>
#include <kindling/metrics/derived.hpp>
#include <kindling/metrics/device_memory.hpp>
#include <kindling/metrics/distributions.hpp>
#include <kindling/metrics/epoch_metric.hpp>
#include <kindling/metrics/group.hpp>
#include <kindling/metrics/images.hpp>
#include <kindling/metrics/mean_metric.hpp>
#include <kindling/metrics/moments.hpp>
#include <kindling/metrics/order_statistics.hpp>
#include <kindling/metrics/predictions.hpp>
#include <kindling/metrics/ranking.hpp>
#include <kindling/metrics/reductions.hpp>
#include <kindling/metrics/regression.hpp>
#include <kindling/metrics/throughput.hpp>
#include <kindling/models/cnn.hpp>
#include <kindling/models/embedding.hpp>
#include <kindling/models/freeze.hpp>
#include <kindling/models/mlp.hpp>
#include <kindling/models/recommender.hpp>
#include <kindling/models/resnet.hpp>
#include <kindling/models/torchscript.hpp>
#include <kindling/models/weights.hpp>

namespace kd = kindling;
namespace fs = std::filesystem;
namespace nn = torch::nn;

namespace {

int failures = 0;

void expect(bool holds, const std::string& what) {
  if (holds) return;
  std::cerr << "no longer holds: " << what << '\n';
  ++failures;
}

void expect_near(double value, double expected, const std::string& what) {
  expect(std::abs(value - expected) < 1e-5,
         what + " is " + std::to_string(expected) + ", not " + std::to_string(value));
}

template <class Exception, class Work>
bool throws(const Work& work) {
  try {
    work();
  } catch (const Exception&) {
    return true;
  }
  return false;
}

class Counter : public kd::Source {
 public:
  [[nodiscard]] std::optional<int64_t> size() const override { return 4; }

 private:
  void begin_pass(int64_t /*pass*/) override { next_ = 0; }
  bool fetch(kd::Batch& batch) override {
    batch = kd::Batch{{"input", ++next_}};
    return next_ <= 4;
  }

  int64_t next_ = 0;
};

struct EpochCount : kd::Borrowable {
  static constexpr std::string_view name = "epoch_count";
  void attach(kd::Engine& engine) {
    engine.on(kd::epoch_completed, [this] { ++count; }, {.stage = kd::Stage::ordinary, .name = "count"});
  }
  [[nodiscard]] kd::StateDict save() const {
    kd::StateDict state;
    state.set("count", count);
    return state;
  }
  void load(const kd::StateDict& state) { count = state.integer("count"); }

  int64_t count = 0;
};

struct StepCount : kd::Observer {
  void enter(const kd::Engine& /*engine*/, const kd::Activity& activity) override {
    count += activity.kind == kd::Activity::Kind::step ? 1 : 0;
  }
  void leave(const kd::Engine& /*engine*/, const kd::Activity& /*activity*/, bool /*failed*/) override {}

  int count = 0;
};

struct Rows : kd::LogSink {
  void write(const kd::LogRow& row) override {
    for (const auto& [label, number] : kd::numbers_of(row)) last[label] = number;
  }

  std::map<std::string, double> last;
};

class Largest : public kd::Metric {
 public:
  Largest() : Metric("Largest", {"value"}) {}
  [[nodiscard]] kd::Goal goal() const override { return kd::Goal::maximize; }

 private:
  void accumulate(kd::MetricState& state, const kd::MetricInputs& inputs) const override {
    state[top_].copy_(state[top_].maximum(inputs[0].max()));
    state.add(samples_, inputs.samples);
  }
  [[nodiscard]] kd::Value finish(const kd::MetricState& state) const override { return state.number(top_); }

  kd::Accumulator top_ = declare("top", {.merge = kd::Merge::max});
  kd::Accumulator samples_ = declare_count("samples");
};

class CubedError : public kd::MeanMetric {
 public:
  CubedError() : MeanMetric("CubedError") {}

 private:
  [[nodiscard]] Terms terms(const kd::MetricInputs& inputs) const override { return (inputs[0] - inputs[1]).pow(3); }
};

class Descent : public kd::Optimizer {
 public:
  explicit Descent(kd::NamedTensors parameters) : parameters_(std::move(parameters)) {}
  void step() override {
    for (const auto& [label, tensor] : parameters_) tensor.detach().sub_(tensor.grad(), rate_);
  }
  void step_unless(const at::Tensor& /*skip*/) override { step(); }
  [[nodiscard]] const kd::NamedTensors& parameters() const override { return parameters_; }
  [[nodiscard]] size_t groups() const override { return 1; }
  [[nodiscard]] kd::StateDict save() const override { return {}; }
  void load(const kd::StateDict& /*state*/) override {}

 private:
  [[nodiscard]] double group_lr(size_t /*group*/) const override { return rate_; }
  void set_group_lr(size_t /*group*/, double lr) override { rate_ = lr; }

  kd::NamedTensors parameters_;
  double rate_ = 1;
};

void events_and_state() {
  const auto step = [](const kd::Batch& batch) { return batch.number(); };
  kd::Engine engine(step, {.role = kd::Role::trainer});
  EpochCount epochs;
  engine.attach(epochs);
  const auto steps = std::make_shared<StepCount>();
  const kd::ScopedHandle observing = engine.observe(steps);
  engine.add_metric("mean", kd::Average());
  engine.add_metric("sum", kd::Sum(), {.window = kd::Window::run});
  engine.add_metric("largest", Largest());
  const kd::Event third("third");
  int thirds = 0;
  engine.on(kd::iteration_completed.every(3), [&](kd::Engine& e) { e.fire(third); });
  engine.on(third | kd::terminated, [&] { ++thirds; });
  engine.on(kd::iteration_completed.once(6), [](kd::Engine& e) { e.interrupt(); });
  Counter data;
  expect(engine.run(data, {.epochs = 2}).status == kd::Status::interrupted, "interrupt() stops the run");
  const kd::StateDict saved = engine.save();
  epochs.count = 9;
  engine.load(saved);
  expect(engine.run(data).status == kd::Status::completed, "a loaded run goes on");
  expect(epochs.count == 2 && thirds == 2 && steps->count == 8, "handlers and observers see each event once");
  expect(engine.epoch() == 2 && engine.iteration() == 8 && engine.state().global_step == 8, "the counters");
  expect_near(engine.metric("mean"), 2.5, "the mean");
  expect_near(engine.local_metric("sum"), 20, "the sum");
  expect_near(engine.metric("largest").number(), 4, "the largest");
  expect(engine.goal_of("largest") == kd::Goal::maximize && engine.metric_names().size() == 3, "names and goals");
  expect(engine.attached<EpochCount>().front() == &epochs && engine.group().size() == 1, "attached objects");
  expect(throws<kd::InputError>([&] { return engine.metric("other"); }), "an unknown metric is an InputError");

  engine.restart({});
  engine.start();
  engine.step({{"input", 7}});
  double read = 0;
  engine.read_later({.metrics = {"mean"}}, [&](const kd::LogRow& row) { read = row.values[0].value; });
  engine.publish("score", 1.5, kd::Goal::maximize);
  engine.end_epoch();
  engine.finish();
  expect(read == 7 && engine.published().front().name == "score", "the caller's own loop");
}

void updates() {
  const at::Tensor weight = torch::zeros({1}, torch::requires_grad());
  Descent descent({{"weight", weight}});
  kd::Update update(descent, {.accumulate = 2, .clip_norm = 10});
  update(weight.mul(1).sum(), 3);
  update(weight.mul(5).sum(), 1);
  expect_near(weight.item<double>(), -2, "the step on an accumulated gradient");
  expect_near(update.gradient_norm().item<double>(), 2, "its norm");
  expect(update.count() == 1 && update.pending() == 0, "the count of updates");

  torch::optim::SGD stock({weight}, 0.5);
  kd::Update stock_update(stock);
  kd::Engine engine(kd::CapturedStep(
      [&](kd::Engine& /*engine*/, const kd::Batch& /*batch*/) -> kd::Output {
        const kd::Autocast autocast(at::kCPU, kd::Precision::float32);
        const at::Tensor loss = weight.sum();
        stock_update(loss);
        return {{"loss", loss}};
      },
      {.required = false}));
  engine.attach(stock_update);
  engine.track("weight", weight);
  engine.attach(kd::Schedule(stock, kd::schedule::Step{1, 0.5}));
  engine.run({.epochs = 2, .epoch_length = 1});
  expect_near(weight.item<double>(), -2.75, "the weight under a stock optimizer and a schedule");

  kd::Sgd sgd({{"weight", weight}}, {.lr = 1, .momentum = 0.9});
  kd::Schedule schedule(sgd, kd::schedule::Linear{}, {.length = 4});
  schedule.step();
  expect_near(sgd.lr(), 0.75, "the scheduled rate");
  expect_near(kd::Adagrad({{"weight", weight}}).lr(), 0.01, "Adagrad's default rate");
  expect_near(kd::clip_norm({torch::tensor({3.0, 4.0})}, 1).item<double>(), 5, "the norm before clipping");
}

void metrics() {
  const auto value_of = [](auto metric, const at::Tensor& prediction, const at::Tensor& target) {
    metric.update(prediction, target);
    return metric.compute().number();
  };
  const at::Tensor scores = torch::tensor({{2.0, 0.0}, {0.0, 1.0}, {0.0, 2.0}, {0.0, 3.0}});
  const at::Tensor labels = torch::tensor({0, 0, 1, 1});
  expect_near(value_of(kd::Accuracy(), scores, labels), 0.75, "the accuracy");
  expect_near(value_of(kd::TopKAccuracy(2), scores, labels), 1, "the top-2 accuracy");
  expect_near(value_of(kd::PrecisionScore(kd::Averaging::macro), scores, labels), 5.0 / 6, "the precision");
  expect_near(value_of(kd::RecallScore(), scores, labels), 0.75, "the recall");
  expect_near(value_of(kd::F1Score(kd::Averaging::micro), scores, labels), 0.75, "F1");
  expect_near(value_of(kd::CohenKappa(), scores, labels), 0.5, "kappa");
  expect_near(value_of(kd::RocAuc(), scores, labels), 1, "the AUC");
  expect_near(value_of(kd::AveragePrecision(kd::Averaging::macro, {.bins = 100}), scores, labels), 1, "the AP");
  expect_near(value_of(1 - kd::Accuracy({.ignore_index = 1}), scores, labels), 0.5, "a derived metric");
  expect_near(value_of(kd::Perplexity(), scores * 0, labels), 2, "the perplexity");
  expect_near(value_of(kd::Loss(kd::loss::cross_entropy), scores * 0, labels), std::numbers::ln2, "the cross-entropy");
  expect_near(value_of(kd::CalibrationError({.predictions = kd::Predictions::binary_probabilities}),
                       torch::tensor({0.25}), torch::tensor({0})),
              0.25, "the calibration error");

  const at::Tensor prediction = torch::tensor({1.0, 2.0, 6.0});
  const at::Tensor target = torch::tensor({1.0, 3.0, 5.0});
  expect_near(value_of(kd::MeanAbsoluteError(), prediction, target), 2.0 / 3, "the MAE");
  expect_near(value_of(kd::RootMeanSquaredError(), prediction, target), std::sqrt(2.0 / 3), "the RMSE");
  expect_near(value_of(kd::R2Score(), prediction, target), 0.75, "R2");
  expect_near(value_of(kd::SpearmanCorrelation(), prediction, target), 1, "Spearman's correlation");
  expect_near(value_of(CubedError(), prediction, target), 0, "a MeanMetric");
  expect_near(kd::loss::l1(prediction, target).item<double>(), 2.0 / 3, "the L1 loss");
  expect(throws<kd::EmptyMetric>([] { return kd::Average().compute(); }), "an empty metric throws");
}

void training(const fs::path& folder) {
  torch::manual_seed(0);
  const auto [train, held_out] = kd::synthetic({.rows = 2000, .classes = 2}).split(0.1, /*seed=*/0);
  nn::Sequential model(nn::Linear(3, 16), nn::ReLU(), nn::Linear(16, 2));
  kd::AdamW optimizer(model->named_parameters(), {.lr = 0.02, .groups = {{.match = "*.bias", .weight_decay = 0}}});
  kd::Engine evaluator(kd::evaluation_step(model, kd::loss::cross_entropy, {.precision = kd::Precision::float32}));
  evaluator.attach(kd::MetricGroup{{"loss", kd::Average("loss")}, {"accuracy", kd::Accuracy()}});
  const auto outputs = evaluator.attach(kd::OutputStore({"prediction"}));

  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::cross_entropy, {.accumulate = 2, .clip_norm = 5}),
                     {.check_sync = kd::SyncCheckOptions{kd::OnStall::raise}});
  trainer.add_metric("loss", kd::RunningAverage("loss", {.decay = 0.9}));
  kd::Loader loader(train, {.batch_size = 32, .shuffle = true, .seed = 1, .device = kd::choose_device("cpu")});
  std::ostringstream screen;
  const auto rows = std::make_shared<Rows>();
  double ramp = 0;
  trainer.attach(kd::Validation(evaluator, kd::Loader(held_out), {.prefix = "val/"}));
  trainer.attach(kd::Schedule(optimizer, kd::schedule::Cosine(), {.warmup = 5}));
  trainer.attach(kd::ValueSchedule([&](double value) { ramp = value; }, kd::schedule::Constant(), {.base = 3}));
  trainer.attach(kd::EarlyStopping({.monitor = {"val/accuracy"}, .patience = 10}));
  trainer.attach(kd::TimeLimit(std::chrono::hours(1)));
  trainer.attach(kd::NanGuard({.every = 10}));
  trainer.attach(kd::WeightAverage(model, {.decay = 0.9}));
  trainer.attach(kd::Progress({.stream = &screen}));
  trainer.attach(kd::Logger(rows, {.learning_rates = true, .weights = kd::LogDetail::total}));
  trainer.attach(kd::CsvLogger(folder / "log.csv"));
  trainer.attach(kd::JsonLinesLogger(folder / "log.jsonl", {.when = kd::iteration_completed.every(50)}));
  trainer.attach(kd::TensorBoardLogger(folder / "board"));
  trainer.attach(kd::Report(folder / "report.html", {.title = "released"}));
  const auto best = trainer.attach(kd::BestWeights());
  const auto timer = trainer.attach(kd::Timer());
  const auto saver = trainer.attach(kd::Checkpoint(folder / "checkpoints", {kd::epoch_completed, 2, 1, {}, true}));
  const kd::InterruptOnSignal signals(trainer);
  trainer.run(loader, {.epochs = 6});

  expect(trainer.metric("val/accuracy") > 0.8 && rows->last.at("val/accuracy") > 0.8, "the classifier learns");
  expect(trainer.syncs().unexpected == 0 && signals.signal() == 0, "nothing waits for the device");
  expect((*outputs)["prediction"].size(0) == 200 && timer->count() == 6 && ramp == 3, "the handlers' results");
  expect(best->stamp() && saver->best_file() && fs::exists(folder / "report.html"), "the handlers' files");
  expect(screen.str().find("epoch 6/6") != std::string::npos, "the progress lines");
  expect(kd::read_checkpoint(kd::checkpoints_in(folder / "checkpoints").back()).contains("objects/model/0.weight"),
         "a checkpoint holds the model");
  expect(kd::resume_from(folder / "checkpoints", trainer).has_value(), "a folder of checkpoints resumes");
}

void models(const fs::path& folder) {
  const kd::Model mlp = kd::mlp({.inputs = 3, .hidden = {4}, .outputs = 1, .activation = kd::Activation::tanh});
  kd::write_safetensors(folder / "mlp.safetensors", {mlp.tensors(), {{"format", "pt"}}});
  expect(kd::read_safetensors(folder / "mlp.safetensors").metadata.at("format") == "pt", "safetensors' metadata");
  expect(kd::load_weights(mlp, folder / "mlp.safetensors", {.allow_new_head = false}).loaded.size() == 4, "weights");
  kd::Adam optimizer(mlp.parameters());
  kd::Engine trainer(kd::supervised_step(mlp, optimizer, kd::loss::mse, {.path = kd::StepPath::eager}));
  kd::Loader loader(kd::synthetic({.rows = 64}), {.batch_size = 16});
  expect(!kd::find_lr(trainer, optimizer, loader, {.iterations = 8}).rates.empty(), "the search for a rate");
  const auto profiler = trainer.attach(kd::Profiler());
  trainer.run(loader, {.epochs = 20});
  expect(profiler->report().iterations > 0 && trainer.step_report().path == kd::StepPath::eager, "the profiler");
  expect(kd::freeze(mlp, {"backbone"}).size() == 2, "freezing");

  const kd::Model cnn = kd::cnn({.image = {1, 4, 4}, .channels = {2}, .hidden = {}, .outputs = 3});
  const kd::EvaluationMode mode({cnn.module()});
  expect(cnn(torch::zeros({2, 1, 4, 4})).size(1) == 3, "the CNN");
  expect(kd::recommender({.users = 2, .items = 2})(torch::zeros({5, 2}, at::kLong)).size(0) == 5, "the recommender");
  expect(kd::resnet({.outputs = 2, .stem = kd::ResNetStem::small}).tensors().contains("fc.weight"), "the ResNet");
  expect(kd::sparse_embedding(3, 2)->options.sparse(), "the sparse embedding");
  expect(throws<kd::InputError>([&] { return kd::torchscript(folder / "absent.pt"); }), "a missing script");
}

void data(const fs::path& table) {
  const kd::TableData read = kd::read_table(table, {.target = {"y"}, .id = {"name"}, .validation = 0.25});
  expect(read.train.rows() == 30 && read.validation.rows() == 10 && read.train.column_count() == 2, "a table's parts");
  const kd::TableEncoding encoding = kd::TableEncoding::from_json(read.encoding.to_json());
  expect(encoding == read.encoding && encoding.input_width() == 3, "a table's encoding");
  expect(encoding.read(table, {.with_targets = true})["target"].values.size(0) == 40, "a further table");
  expect(encoding.encode({{{"x", 1.0}, {"colour", "red"}}}).rows() == 1, "records");

  expect_near(kd::Scaler().fit(torch::tensor({1.0, 5.0})).scales()[0], 2, "a Scaler's scale");
  expect(kd::random_split(10, {.validation = 0.2, .test = 0.1}).train.numel() == 7, "a random split");
  expect(kd::stratified_split(torch::arange(20) % 2).validation.numel() == 4, "a stratified split");
  const kd::Dataset pictures{{"input", torch::full({6, 1, 4, 4}, 255, at::kByte), at::kFloat, 255}};
  const kd::Transform transform =
      kd::augment::compose({kd::augment::random_flip(), kd::augment::normalize({0.5}, {0.25})});
  kd::Prefetch batches(kd::Loader(pictures, {.batch_size = 4, .drop_last = true, .transform = transform}),
                       {.depth = 1});
  double sum = 0;
  for (const kd::Batch& batch : batches) sum += batch["input"].sum().item<double>();
  expect_near(sum, 128, "the sum of a transformed batch");
}

void trainer_with_own_types(const fs::path& folder) {
  namespace kt = kd::trainer;
  kt::Registry registry;
  registry.models.add("linear", "One dense layer.", [](kt::Section& section) {
    const bool bias = section.get("bias", true, "Whether it has a bias.");
    return [=](const kt::Task& task) { return nn::Linear(nn::LinearOptions(task.inputs, task.outputs).bias(bias)); };
  });
  registry.data.add("line", "Points on a line.", [](kt::Section& section) {
    return kt::with_held_out(section, [](kt::Section& /*table*/) -> kt::TableFactory {
      const at::Tensor x = torch::linspace(-1, 1, 40).view({-1, 1});
      return [x](uint64_t /*seed*/) { return kt::Table{{{"input", x}, {"target", 2 * x}}}; };
    });
  });
  registry.losses.add("squares", "Squares.", [](kt::Section& /*section*/) { return kt::LossChoice{kd::loss::mse}; });
  registry.metrics.add("cubed", "Cubes.", [](kt::Section& /*section*/) {
    return [](const kt::Task& /*task*/) { return std::make_shared<CubedError>(); };
  });
  EpochCount epochs;
  registry.handlers.add("count", "Counts epochs.", [&](kt::Section& /*section*/) {
    return [&](const kt::Run& run) { run.trainer.attach(epochs); };
  });
  const auto train = [&](const std::string& out, const std::string& setting) {
    const std::string config = folder / "config.json";
    const std::vector<const char*> words{"kindling",  "train", config.c_str(),  "--out",
                                         out.c_str(), "--set", setting.c_str(), nullptr};
    return kt::main(7, words.data(), registry);
  };
  std::ofstream(folder / "config.json") << R"({"device": "cpu", "threads": 1, "model": "linear", "loss": "squares",
    "data": {"type": "csv", "path": "table.csv", "target": "y", "id": "name"}, "metrics": ["mae", "cubed"],
    "optimizer": {"type": "sgd", "lr": 0.2}, "train": {"epochs": 30},
    "handlers": ["count", {"type": "progress", "enabled": false}]})";
  expect(train(folder / "table", "seed=1") == 0 && epochs.count == 30, "the trainer takes a registry");
  const kt::Predictor predictor(folder / "table", registry);
  const kt::PredictorResult result = predictor.predict_records({{{"x", 10.0}, {"colour", "red"}}});
  expect(std::abs(result.values.item<double>() - 20) < 0.1, "a Predictor gives the target's own units");
  expect(predictor.task().kind == kt::TaskKind::regression, "a Predictor's task");
  expect(train(folder / "line", "data=line") == 0, "the trainer takes a data source");
  expect(kt::Predictor(folder / "line", registry).predict(torch::ones({1, 1})).values.item<double>() > 1.9, "tensors");
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  const fs::path folder = fs::path(argv[1]) / "released_0_1_0_files";
  fs::remove_all(folder);
  fs::create_directories(folder);
  {
    std::ofstream table(folder / "table.csv");
    table << "name,x,colour,y\n";
    for (int i = 0; i < 40; ++i) table << 'n' << i << ',' << i << (i % 2 == 0 ? ",red," : ",blue,") << 2 * i << '\n';
  }
  expect(!kd::build_info().version.empty() && kd::usable_cores() > 0, "the build and the machine");
  expect(kd::available_devices().front().is_cpu() && !kd::launch_ranks(1, argv), "devices and ranks");
  events_and_state();
  updates();
  metrics();
  training(folder);
  models(folder);
  data(folder / "table.csv");
  trainer_with_own_types(folder);
  return failures == 0 ? 0 : 1;
} catch (...) {
  std::cerr << kd::describe(std::current_exception()) << '\n';
  return 1;
}
