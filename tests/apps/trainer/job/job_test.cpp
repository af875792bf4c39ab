#include <kindling/apps/trainer/job/job.hpp>

#include <ATen/Parallel.h>

#include <kindling/apps/trainer/job/assembly.hpp>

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
  kd::trainer::Registry registry;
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
  registry.steps.add("own", "", [&](kd::trainer::Section& /*section*/) {
    return [&](const kd::trainer::StepParts& parts) {
      return [&steps, parts, update = parts.make_update(parts.model.parameters())](const kd::Batch& batch) {
        const at::Tensor loss = parts.loss(parts.model(batch), batch["target"]);
        update(loss);
        ++steps;
        return kd::Output{{"loss", loss}};
      };
    };
  });
  config.set("step=own");
  CHECK(identical(trained(shared, "own"), expected));
  CHECK(steps > 0);
}

}  // namespace test
