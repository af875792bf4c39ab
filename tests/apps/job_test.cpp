#include <kindling/apps/trainer/detail/job.hpp>

#include <ATen/Parallel.h>

#include <kindling/apps/trainer/detail/assembly.hpp>

#include "support/command.hpp"

namespace test {

TEST_CASE("jobs can share data that is loaded once, and train with a step of their own", "[trainer]") {
  namespace jobs = kd::trainer::detail;
  const TemporaryFolder folder;
  folder.write("a.csv", csv_of("x,y", 100, [](int i) { return c10::str(i, ',', 2 * i); }));
  jobs::Document config(
      folder.write("c.json", R"({"device": "cpu", "model": "mlp", "train": {"epochs": 2, "step": "eager"},
    "data": {"type": "csv", "path": "a.csv", "target": "y"},
    "handlers": [{"type": "progress", "enabled": false}, {"type": "checkpoint", "enabled": false}]})"));
  config.set(c10::str("threads=", at::get_num_threads()));
  const kd::trainer::Registry registry;
  const auto trained = [&](jobs::JobOptions options, const char* name) {
    options.folder = folder / name;
    std::filesystem::create_directory(options.folder);
    jobs::Job job(config, registry, std::move(options));
    job.train();
    return job.model().tensors();
  };
  const kd::NamedTensors expected = trained({}, "alone");

  jobs::JobOptions shared{.folder = {}, .splits = jobs::load_splits(jobs::read_recipe(config, registry), nullptr)};
  std::filesystem::remove(folder / "a.csv");
  CHECK(identical(trained(shared, "shared"), expected));

  int steps = 0;
  shared.make_trainer = [&](const jobs::Learner& learner, const jobs::Recipe&, const kd::EngineOptions& options) {
    const auto step = [&, update = kd::Update(learner.optimizer)](const kd::Batch& batch) mutable {
      const at::Tensor loss = learner.loss(learner.model(batch), batch["target"]);
      update(loss);
      ++steps;
      return kd::Output{{"loss", loss}};
    };
    return kd::Engine(step, options);
  };
  CHECK(identical(trained(shared, "own"), expected));
  CHECK(steps > 0);
}

}  // namespace test
