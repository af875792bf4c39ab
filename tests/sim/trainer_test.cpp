#include <kindling/apps/trainer/trainer.hpp>

#include <iostream>

#include <ATen/Context.h>
#include <ATen/ops/rand.h>
#include <c10/util/ScopeExit.h>
#include <nlohmann/json.hpp>

#include "sim/sim.hpp"
#include "support/files.hpp"

namespace test {
namespace {

struct Trained {
  int status;
  std::string printed;
};

// In this process, since only it has the simulated device.
Trained train_here(const std::filesystem::path& config, const std::filesystem::path& out, const char* flag) {
  const CapturedWarnings restores_the_sink;
  std::ostringstream printed;
  const auto restore =
      c10::make_scope_exit([out = std::cout.rdbuf(printed.rdbuf()), err = std::cerr.rdbuf(printed.rdbuf())] {
        std::cout.rdbuf(out);
        std::cerr.rdbuf(err);
      });
  const std::array arguments{"kindling", "train", config.c_str(), "--out", out.c_str(), flag};
  const int status = kd::trainer::main(arguments.size(), arguments.data());
  return {status, printed.str()};
}

}  // namespace

TEST_CASE("running out of a GPU's memory gives one line, with the batch size and the remedies", "[sim]") {
  const TemporaryFolder folder;
  const auto config = folder.write("c.json", R"({"data": {"type": "synthetic", "rows": 20000},
      "model": {"type": "mlp", "hidden": [100]}, "train": {"epochs": 1, "batch_size": 10000}})");
  const auto restore = c10::make_scope_exit([before = sim::counters().largest_allocation.exchange(1'000'000)] {
    sim::counters().largest_allocation = before;
  });
  const Trained run = train_here(config, folder / "run", "--check-sync");
  CHECK(run.status == 1);
  const std::string error = run.printed.substr(run.printed.find("kindling: error: "));
  CHECK_THAT(error, has("out of memory with train.batch_size 10000") && has("train.accumulate") && has("bfloat16"));
  CHECK(std::ranges::count(error, '\n') == 1);
  CHECK_THAT(read_file(folder / "run/summary.json"), has("train.batch_size 10000"));
}

TEST_CASE("tabular is replayed on a device without a wait, and its report is explained", "[sim]") {
  const TemporaryFolder folder;
  std::string table = "x,kind,y\n";
  for (int i = 0; i < 200; ++i) table += c10::str(i % 11, i % 3 == 0 ? ",a," : ",b,", i % 2 == 0 ? "yes\n" : "no\n");
  folder.write("a.csv", table);
  const auto config = folder.write("c.json", R"({"data": {"type": "csv", "path": "a.csv", "target": "y"},
      "model": {"type": "tabular", "members": 2, "hidden": [8]}, "train": {"epochs": 3}})");
  const Trained run = train_here(config, folder / "run", "--check-sync");
  INFO(run.printed);
  REQUIRE(run.status == 0);
  const auto summary = nlohmann::json::parse(read_file(folder / "run/summary.json"));
  CHECK(summary["device"] != "cpu");
  CHECK(summary["step"] == "graph");
  CHECK(summary["syncs"]["unexpected"] == 0);
  CHECK_THAT(read_file(folder / "run/report.html"), has("Importance of each column"));
}

TEST_CASE("the recipe for pictures is replayed on a device without a wait", "[sim]") {
  const TemporaryFolder folder;
  folder.write("x.npy", npy_file(at::rand({40, 3, 8, 8}, seeded(1))));
  folder.write("y.npy", npy_file(at::arange(40).remainder(3)));
  const auto config = folder.write("c.json", R"({"data": {"type": "npy", "input": "x.npy", "target": "y.npy",
      "augment": {"resized_crop": true, "color_jitter": 0.4, "hue": 0.1, "erase": 0.5, "mixup": 0.2, "cutmix": 1}},
      "model": {"type": "mlp", "freeze": "backbone", "freeze_epochs": 1},
      "loss": {"type": "cross_entropy", "label_smoothing": 0.1}, "train": {"epochs": 2, "batch_size": 4}})");
  const Trained run = train_here(config, folder / "run", "--check-sync");
  INFO(run.printed);
  REQUIRE(run.status == 0);
  const auto summary = nlohmann::json::parse(read_file(folder / "run/summary.json"));
  CHECK(summary["step"] == "graph");
  CHECK(summary["syncs"]["unexpected"] == 0);
}

TEST_CASE("more ranks than GPUs are refused before any starts", "[sim]") {
  const TemporaryFolder folder;
  const auto config = folder.write("c.json", R"({"data": "synthetic", "model": "mlp"})");
  const Trained run = train_here(config, folder / "run", "--nproc=3");
  CHECK(run.status == 2);
  CHECK_THAT(run.printed, has("each of the 3 ranks needs a GPU of its own, but this machine has 2"));
  CHECK_FALSE(std::filesystem::exists(folder / "run"));
}

TEST_CASE("a deterministic run turns cuDNN's tuning off and LibTorch's repeatable kernels on", "[sim]") {
  const TemporaryFolder folder;
  const auto config = folder.write(
      "c.json",
      R"({"data": {"type": "synthetic", "rows": 200}, "model": "mlp", "deterministic": true, "train": {"epochs": 1}})");
  const auto restore = c10::make_scope_exit([] {
    at::globalContext().setDeterministicAlgorithms(false, false);
    at::globalContext().setDeterministicCuDNN(false);
  });
  CHECK(train_here(config, folder / "run", "--check-sync").status == 0);
  CHECK(nlohmann::json::parse(read_file(folder / "run/summary.json"))["step"] == "fused");
  CHECK(at::globalContext().deterministicAlgorithms());
  CHECK(at::globalContext().deterministicCuDNN());
  CHECK_FALSE(at::globalContext().benchmarkCuDNN());
}

TEST_CASE("the trainer takes an accelerator and a graph by itself, and never stalls it", "[sim]") {
  const TemporaryFolder folder;
  const auto config = folder.write(
      "c.json", R"({"data": {"type": "synthetic", "rows": 500, "classes": 3}, "model": "mlp", "schedule": "cosine",
      "precision": "bfloat16", "optimizer": {"type": "adam", "lr": 0.01}, "handlers": ["nvtx", {"type": "jsonl", "every": 3}],
      "train": {"epochs": 5, "batch_size": 32, "metrics": ["device_memory"]}})");
  const auto out = folder / "run";
  const Trained run = train_here(config, out, "--check-sync");
  INFO(run.printed);
  const auto summary = nlohmann::json::parse(read_file(out / "summary.json"));
  CHECK(summary["status"] == "completed");
  CHECK(summary["device"] == "sim:0");
  CHECK(summary["step"] == "graph");
  CHECK(summary["syncs"]["unexpected"] == 0);
  CHECK(summary["metrics"]["val/accuracy"] > 0.7);
  CHECK(summary["metrics"]["train/device_memory"] > 0);
}

}  // namespace test
