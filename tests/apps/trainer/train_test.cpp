#include <csignal>
#include <iostream>

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/linspace.h>
#include <c10/util/ScopeExit.h>
#include <torch/nn/modules/linear.h>

#include <kindling/apps/trainer/predictor.hpp>
#include <kindling/apps/trainer/registry.hpp>

#include "support/command.hpp"

namespace test {
namespace {

namespace kt = kd::trainer;

// What `work` prints on stdout and stderr.
std::string printed_by(const std::function<void()>& work) {
  std::ostringstream text;
  const auto restore = c10::make_scope_exit([out = std::cout.rdbuf(text.rdbuf()), err = std::cerr.rdbuf(text.rdbuf())] {
    std::cout.rdbuf(out);
    std::cerr.rdbuf(err);
  });
  work();
  return text.str();
}

struct SmallTable : TemporaryFolder {
  SmallTable() {
    write("a.csv",
          csv_of("x,z,y", 200, [](int i) { return c10::str(i, ',', i * 7 % 13, ',', 0.1 * i + i * 7 % 13 + i % 9); }));
    write("c.json", table_config);
  }
};

}  // namespace

TEST_CASE("train gives the command's weights and summary, and can resume", "[trainer]") {
  const SmallTable folder;
  REQUIRE(run_config(folder, "train").status == 0);
  CHECK(kt::train(folder / "c.json", {.out = folder / "own", .set = {"train.epochs=1"}})["epochs"] == 1);
  CHECK_THROWS_AS(kt::train(folder / "c.json", {.out = folder / "own"}), kd::InputError);
  const nlohmann::json summary =
      kt::train(folder / "c.json", {.out = folder / "own", .set = {"train.epochs=3"}, .resume = true});
  CHECK(summary["status"] == "completed");
  CHECK(summary["folder"] == (folder / "own").string());
  CHECK(summary["metrics"] == read_json(folder / "run/summary.json")["metrics"]);
  CHECK(read_file(folder / "own/model.safetensors") == read_file(folder / "run/model.safetensors"));
}

TEST_CASE("train is silent unless asked, and leaves the process as it was", "[trainer]") {
  const SmallTable folder;
  kt::Registry registry;
  std::vector<bool> handles_signals;
  registry.handlers.add("probe", "", [&](kt::Section&) {
    return [&](const kt::Run& run) {
      run.trainer.on(kd::completed, [&] {
        struct sigaction action{};
        sigaction(SIGHUP, nullptr, &action);
        handles_signals.push_back(action.sa_handler != SIG_DFL);
      });
    };
  });
  const auto restore = c10::make_scope_exit([old = std::signal(SIGHUP, SIG_DFL)] { std::signal(SIGHUP, old); });
  const auto state = [] {
    const volatile float tiny = std::numeric_limits<float>::denorm_min();
    return c10::str(at::get_num_threads(), at::globalContext().deterministicAlgorithms(),
                    at::globalContext().allowTF32CuBLAS(), tiny * 2 == 0);
  };
  const std::string before = state();
  const kd::StateDict generators = kd::save_generators();
  kt::TrainOptions options{.out = folder / "quiet",
                           .set = {R"(handlers=["probe"])", "threads=3", "deterministic=true", "tf32=true", "seed=5"}};
  CHECK(printed_by([&] { kt::train(folder / "c.json", options, registry); }).empty());
  CHECK(state() == before);
  CHECK(identical(kd::save_generators().tensors(), generators.tensors()));

  options.out = folder / "loud";
  options.verbose = options.stop_on_signal = true;
  CHECK_THAT(printed_by([&] { kt::train(folder / "c.json", options, registry); }), has("folder ") && has("epoch 3/3"));
  CHECK(handles_signals == std::vector{false, true});

  options.out = folder / "refused";
  options.set.emplace_back("data.target=absent");
  CHECK_THROWS_WITH(kt::train(folder / "c.json", options, registry), has("absent"));
  CHECK(state() == before);
  CHECK_FALSE(std::filesystem::exists(options.out));
}

TEST_CASE("a user's data, model, loss and metric train and predict", "[trainer]") {
  kt::Registry registry;
  registry.data.add("line", "", [](kt::Section& section) {
    return kt::with_held_out(section, [](kt::Section&) -> kt::TableFactory {
      const at::Tensor x = at::linspace(-1, 1, 40).view({-1, 1});
      return [x](uint64_t /*seed*/) { return kt::Table{{{"input", x}, {"target", x.mul(2)}}}; };
    });
  });
  registry.models.add("linear", "", [](kt::Section&) {
    return [](const kt::Task& task) { return torch::nn::Linear(task.inputs, task.outputs); };
  });
  registry.losses.add("squares", "", [](kt::Section&) { return kt::LossChoice{kd::loss::mse}; });
  registry.metrics.add("error", "", [](kt::Section&) {
    return [](const kt::Task&) { return std::make_shared<kd::MeanAbsoluteError>(); };
  });
  const TemporaryFolder folder;
  folder.write("c.json", R"({"device": "cpu", "data": "line", "model": "linear", "loss": "squares",
    "metrics": ["error"], "optimizer": {"type": "sgd", "lr": 0.2}, "train": {"epochs": 30}})");
  CHECK(kt::train(folder / "c.json", {.out = folder / "run"}, registry)["metrics"]["val/error"] < 0.01);
  const kt::PredictorResult result = kt::Predictor(folder / "run", registry).predict(at::ones({1, 1}));
  CHECK(result.values.item<double>() == Approx(2).margin(0.01));
}

}  // namespace test
