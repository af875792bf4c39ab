#include <memory>

#include <kindling/apps/bench/features/subjects.hpp>
#include <kindling/engine/engine.hpp>
#include <kindling/engine/optim/adam.hpp>
#include <kindling/handlers/checkpoint.hpp>

namespace kindling::bench {

Work checkpoint_work(const Json& settings) {
  const NamedTensors weights = weights_with_gradients(settings);
  const auto optimizer = std::make_shared<Adam>(weights);
  optimizer->step();
  const auto make_engine = [=] {
    auto engine = std::make_unique<Engine>([] {});
    engine->track("weights", NamedTensors(weights));
    engine->track("optimizer", OptimizerRef(optimizer));
    return engine;
  };
  const auto first_weight = [=] { return weights["0"][0][0].item<double>(); };
  // A run returns once its checkpoint is synced and renamed.
  const auto save = [=](const std::filesystem::path& folder) {
    const auto engine = make_engine();
    engine->attach(Checkpoint(folder));
    engine->run(Limits{.epochs = 1, .epoch_length = 1});
    return first_weight();
  };
  if (text_of(settings, "kind") == "save") return [=] { return save(fresh_path(settings)); };

  const std::filesystem::path folder = fresh_path(settings);
  save(folder);
  weights["0"].detach().zero_();
  return [=] {
    resume_from(folder, *make_engine());
    return first_weight();
  };
}

}  // namespace kindling::bench
