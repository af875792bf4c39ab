#include <kindling/apps/trainer/trainer.hpp>

#include <iostream>

#include <c10/util/ScopeExit.h>
#include <nlohmann/json.hpp>

#include "support/common.hpp"

namespace test {

TEST_CASE("the trainer takes an accelerator and a graph by itself, and never stalls it", "[sim]") {
  const TemporaryFolder folder;
  const CapturedWarnings restores_the_sink;
  const auto config = folder.write(
      "c.json", R"({"data": {"type": "synthetic", "rows": 500, "classes": 3}, "model": "mlp", "schedule": "cosine",
      "precision": "bfloat16", "optimizer": {"type": "adam", "lr": 0.01}, "handlers": ["nvtx", {"type": "jsonl", "every": 3}],
      "train": {"epochs": 5, "batch_size": 32, "metrics": ["device_memory"]}})");
  const auto out = folder / "run";
  std::ostringstream printed;
  {
    const auto restore =
        c10::make_scope_exit([out = std::cout.rdbuf(printed.rdbuf()), err = std::cerr.rdbuf(printed.rdbuf())] {
          std::cout.rdbuf(out);
          std::cerr.rdbuf(err);
        });
    const std::array arguments{"kindling", "train", config.c_str(), "--out", out.c_str(), "--check-sync"};
    kd::trainer::main(arguments.size(), arguments.data());
  }
  INFO(printed.str());
  const auto summary = nlohmann::json::parse(read_file(out / "summary.json"));
  CHECK(summary["status"] == "completed");
  CHECK(summary["device"] == "sim:0");
  CHECK(summary["step"] == "graph");
  CHECK(summary["syncs"]["unexpected"] == 0);
  CHECK(summary["metrics"]["val/accuracy"] > 0.7);
  CHECK(summary["metrics"]["train/device_memory"] > 0);
}

}  // namespace test
