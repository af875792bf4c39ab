// The figures that the trainer cannot give. Each subcommand prints one line of JSON.

#include <array>
#include <cstdint>
#include <fstream>
#include <memory>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include <unistd.h>

#include <kindling/apps/bench/fma_peak.hpp>
#include <kindling/apps/bench/program.hpp>
#include <kindling/kindling.hpp>

namespace kindling::bench {
namespace {

// A workload's mlp with its data, in a process that is set up as the trainer's is.
struct MlpJob {
  explicit MlpJob(const Json& settings)
      : model(make_model(settings.at("widths").get<std::vector<int64_t>>())),
        optimizer(model.parameters(), {.lr = settings.at("lr").get<double>()}),
        loader(npy_dataset(settings.at("input").get<std::string>(), settings.at("target").get<std::string>()),
               {.batch_size = settings.at("batch_size").get<int64_t>(), .shuffle = true}) {
    keep_freed_memory();
  }

  static Model make_model(const std::vector<int64_t>& widths) {
    if (widths.size() < 2) throw InputError("this needs the widths of an mlp");
    return mlp({.inputs = widths.front(),
                .hidden = std::vector<int64_t>(widths.begin() + 1, widths.end() - 1),
                .outputs = widths.back()});
  }

  Model model;
  Adam optimizer;
  Loader loader;
};

class MetricClock final : public Observer {
 public:
  void enter(const Engine& /*engine*/, const Activity& activity) override {
    if (activity.kind == Activity::Kind::metric) began_ = Clock::now();
  }
  void leave(const Engine& /*engine*/, const Activity& activity, bool /*failed*/) override {
    if (activity.kind == Activity::Kind::metric) seconds_ += seconds_since(began_);
  }
  [[nodiscard]] double seconds() const noexcept { return seconds_; }

 private:
  Clock::time_point began_;
  double seconds_ = 0;
};

int64_t resident_bytes() {
  std::ifstream file("/proc/self/statm");
  int64_t mapped_pages = 0;
  int64_t resident_pages = 0;
  if (!(file >> mapped_pages >> resident_pages)) throw Error("cannot read /proc/self/statm");
  return resident_pages * sysconf(_SC_PAGESIZE);
}

Json measure_engine(const Json& settings) {
  int64_t calls = 0;
  std::vector<double> seconds;
  Clock::time_point began;
  Engine engine([] {});
  for (int handler = 0; handler < 5; ++handler) engine.on(iteration_completed, [&calls] { ++calls; });
  engine.on(epoch_started, [&] { began = Clock::now(); });
  engine.on(epoch_completed, [&] {
    if (engine.epoch() > 1) seconds.push_back(seconds_since(began));  // The first epoch warms up.
  });
  const auto epochs = 1 + settings.at("epochs").get<int64_t>();
  const auto iterations = settings.at("rows").get<int64_t>();
  engine.run(Limits{.epochs = epochs, .epoch_length = iterations});
  if (calls != 5 * epochs * iterations) throw Error("the handlers ran ", calls, " times");
  return Json::object({{"epoch_seconds", seconds}});
}

Json measure_peak(const Json& settings) {
  return Json::object({{"flops", fma_peak(settings.at("threads").get<int>())}});
}

Json measure_metrics(const Json& settings) {
  MlpJob job(settings);
  Engine trainer(supervised_step(job.model, job.optimizer, loss::cross_entropy, {.path = StepPath::eager}));
  trainer.add_metric("loss", Average("loss"));
  trainer.add_metric("accuracy", Accuracy());
  trainer.run(job.loader, {.epochs = 1});  // It warms up.

  const auto clock = std::make_shared<MetricClock>();
  trainer.observe(clock);
  const auto epochs = settings.at("epochs").get<int64_t>();
  const auto began = Clock::now();
  trainer.run(job.loader, {.epochs = 1 + epochs});
  const double seconds = seconds_since(began);
  const auto count = static_cast<double>(epochs);
  return Json::object({{"metric_seconds", clock->seconds() / count}, {"epoch_seconds", seconds / count}});
}

// Whole short runs, with and without the handlers by turns, so that each run pays for its own threads' writing.
Json measure_handlers(const Json& settings) {
  const auto folder = std::filesystem::path(settings.at("folder").get<std::string>()) / "handlers";
  MlpJob job(settings);
  const StateDict weights = job.model.save();
  const StateDict moments = job.optimizer.save();
  Json figures = Json::object();
  const std::array<std::string, 3> sides{"bare", "logged", "saved"};
  for (int turn = 0; turn < 90; ++turn) {
    const std::string& side = sides.at((turn + turn / 3) % 3);
    job.model.load(weights);
    job.optimizer.load(moments);
    std::ostringstream progress;
    Engine trainer(supervised_step(job.model, job.optimizer, loss::cross_entropy));
    trainer.add_metric("loss", Average("loss"));
    if (side == "saved") trainer.attach(Checkpoint(folder / "checkpoints"));
    if (side != "bare") {
      trainer.attach(Progress({.stream = &progress, .bar = true}));
      trainer.attach(JsonLinesLogger(folder / "metrics.jsonl", {.learning_rates = true}));
      trainer.attach(NanGuard());
      trainer.attach(Report(folder / "report.html"));
      trainer.attach(TensorBoardLogger(
          folder / "tensorboard", {.when = iteration_completed.every(100) | epoch_completed, .learning_rates = true}));
    }
    const auto began = Clock::now();
    trainer.run(job.loader, {.epochs = 5});
    figures[side].push_back(seconds_since(began));
    std::filesystem::remove_all(folder);
  }
  return figures;
}

Json measure_memory(const Json& settings) {
  Json figures = Json::object();
  MlpJob job(settings);
  Engine trainer(supervised_step(job.model, job.optimizer, loss::mse));
  trainer.add_metric("loss", Average("loss"));
  trainer.attach(NanGuard());
  for (const int64_t step : {1'000, 100'000}) {
    trainer.on(iteration_completed.once(step),
               [&figures, step] { figures["bytes_after_" + std::to_string(step)] = resident_bytes(); });
  }
  trainer.run(job.loader, {.iterations = 100'000});
  return figures;
}

}  // namespace
}  // namespace kindling::bench

int main(int argc, char** argv) {
  namespace bench = kindling::bench;
  const std::string_view subcommand = argc == 3 ? argv[1] : "";
  if (subcommand == "engine") return bench::report(argv[2], bench::measure_engine);
  if (subcommand == "peak") return bench::report(argv[2], bench::measure_peak);
  if (subcommand == "metrics") return bench::report(argv[2], bench::measure_metrics);
  if (subcommand == "handlers") return bench::report(argv[2], bench::measure_handlers);
  if (subcommand == "memory") return bench::report(argv[2], bench::measure_memory);
  std::cerr << "usage: bench_library engine|peak|metrics|handlers|memory SETTINGS_AS_JSON\n";
  return 2;
}
