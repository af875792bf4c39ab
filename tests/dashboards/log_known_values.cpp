// Logs known values for 3 epochs of 4 steps, and is killed and resumed on the way.
//
//   log_known_values tensorboard FOLDER ENDING [SAVE:KILL]...
//   log_known_values mlflow URI ENDING [SAVE:KILL]...
//
// Each SAVE:KILL is an attempt that saves after the step SAVE (0 for never) and stops during the step KILL. The last
// attempt ends by ENDING: complete, interrupt or fail. MLflow's experiment and run key are $EXPERIMENT.
#include <cstdlib>
#include <iostream>
#include <limits>

#include <ATen/ops/arange.h>
#include <ATen/ops/ones.h>

#include <kindling/handlers/mlflow_logger.hpp>
#include <kindling/handlers/tensorboard_logger.hpp>

namespace kd = kindling;

namespace {

kd::Output known_values(kd::Engine& engine) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const auto step = static_cast<double>(engine.state().global_step);
  kd::Output values{{"half", step / 2}};
  if (engine.event() != kd::epoch_completed) return values;
  values.set({"recall@5", step});
  values.set({"pair", at::arange(2, at::kFloat).add(step)});
  values.set({"nan", std::numeric_limits<double>::quiet_NaN()});
  values.set({"low", -infinity});
  values.set({"../é//\xff", 1.0});
  return values;
}

void log_media(const kd::Logger& logger, int64_t step) {
  logger.log_histogram("spread", at::arange(65, at::kFloat));
  logger.log_histogram("constant", at::ones({3}));
  for (const int64_t channels : {1, 3, 4})
    logger.log_image(c10::str("image/", channels), at::arange(channels * 6).add(step).to(at::kByte).view({-1, 2, 3}));
  logger.log_text("note", c10::str("# *step* ", step, "\n```\n<b>é</b> &amp; [a](b)"));
}

std::shared_ptr<kd::Logger> make_logger(const std::string& kind, const std::string& place, size_t attempt) {
  const kd::LoggerOptions options{.when = kd::iteration_completed | kd::epoch_completed, .values = known_values};
  if (kind == "tensorboard") return std::make_shared<kd::TensorBoardLogger>(place, options);
  const char* name = std::getenv("EXPERIMENT");  // NOLINT(concurrency-mt-unsafe): nothing changes the environment.
  kd::MlflowOptions mlflow{.uri = place,
                           .experiment = name != nullptr ? name : "Default",
                           .run_name = "known values",
                           .params = {{"attempt", std::to_string(attempt)}, {"long", std::string(7000, 'x')}},
                           .tags = {{"note", "it's \"é\""}},
                           .timeout = std::chrono::minutes(2)};
  mlflow.run_key = mlflow.experiment;
  for (int i = 0; i < 150; ++i) mlflow.params[c10::str("layer.", i)] = std::to_string(i);
  return std::make_shared<kd::MlflowLogger>(mlflow, options);
}

void run_attempts(const std::vector<std::string>& arguments) {
  std::optional<kd::StateDict> saved;
  for (size_t attempt = 0; attempt + 3 <= arguments.size(); ++attempt) {
    const bool is_last = attempt + 3 == arguments.size();
    const std::string& plan = arguments[is_last ? 2 : attempt + 3];
    kd::Engine engine([] {});
    const auto logger = make_logger(arguments[0], arguments[1], attempt);
    engine.attach(logger);
    engine.on(kd::epoch_completed, [&](kd::Engine& e) { log_media(*logger, e.state().global_step); });
    if (saved) engine.load(*saved);
    if (!saved && attempt > 0) logger->load({});
    const auto at_step = [](int64_t step) { return [step](kd::Engine& e) { return e.state().global_step == step; }; };
    if (!is_last) {
      engine.on(kd::iteration_completed.when(at_step(std::stoll(plan))), [&](kd::Engine& e) { saved = e.save(); },
                {kd::Stage::checkpoint});
    }
    if (plan != "complete") {
      const int64_t last_step = is_last ? 12 : std::stoll(plan.substr(plan.find(':') + 1));
      engine.on(kd::iteration_started.when(at_step(last_step)), [&](kd::Engine& e) {
        if (plan == "fail") throw kd::Error("failing as asked");
        e.interrupt();
      });
    }
    engine.run({.epochs = 3, .epoch_length = 4});
  }
}

}  // namespace

int main(int count, char** arguments) {
  try {
    kd::set_warning_sink([](const std::string& message) { std::cerr << message << '\n'; });
    run_attempts({arguments + 1, arguments + count});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
