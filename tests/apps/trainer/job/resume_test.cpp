#include <random>
#include <thread>

#include "support/command.hpp"
#include "support/files.hpp"
#include "support/limits.hpp"

namespace test {
namespace {

constexpr const char* resumable_config = R"({
  "threads": 1,
  "data": {"type": "synthetic", "rows": 400, "test": 0.1},
  "model": {"type": "mlp", "hidden": [8]},
  "schedule": {"type": "cosine", "warmup": 5},
  "train": {"epochs": 3, "batch_size": 16, "accumulate": 4, "select": "val/mae"},
  "handlers": [{"type": "checkpoint", "every": 7, "keep_best": 1}, {"type": "jsonl", "every": 1, "gradients": "total"}, "csv"]
})";

Strings train_into(const std::string& out, const Strings& settings = {}) {
  Strings arguments{"train", "c.json", "--out", out, "--resume"};
  for (const std::string& setting : settings) arguments.insert(arguments.end(), {"--set", setting});
  return arguments;
}

uintmax_t size_of(const std::filesystem::path& path) {
  std::error_code absent;
  const uintmax_t size = std::filesystem::file_size(path, absent);
  return absent ? 0 : size;
}

void wait_for_log(const Command& command, const std::filesystem::path& run, uintmax_t bytes) {
  while (size_of(run / "metrics.jsonl") < bytes && command.is_running())
    std::this_thread::sleep_for(std::chrono::microseconds(100));
}

void check_same_folders(const TemporaryFolder& folder, const std::string& run, const std::string& reference) {
  for (const char* file : {"model.safetensors", "metrics.jsonl", "metrics.csv"}) {
    CAPTURE(file);
    CHECK((read_file(folder / run / file) == read_file(folder / reference / file)));
  }
  // An attempt that was killed before its first checkpoint has had its logs set aside.
  Strings files = folder.list(run);
  std::erase_if(files, [](const std::string& file) { return file.find(".old-") != std::string::npos; });
  CHECK(files == folder.list(reference));
  CHECK(folder.list(run + "/checkpoints") == folder.list(reference + "/checkpoints"));
  auto summary = read_json(folder / run / "summary.json");
  auto expected = read_json(folder / reference / "summary.json");
  CHECK(summary["epoch_seconds"].size() == expected["epoch_seconds"].size());
  summary["epoch_seconds"] = expected["epoch_seconds"];
  CHECK(summary == expected);
}

}  // namespace

TEST_CASE("a run that is killed at 50 random moments ends like an unbroken one", "[killed]") {
  const std::string step = GENERATE("eager", "fused");
  const Strings settings{"train.epochs=60", "train.step=" + step,
                         step == "eager" ? "model.dropout=0.1" : "model.dropout=0"};
  const TemporaryFolder folder;
  folder.write("c.json", resumable_config);
  REQUIRE(kindling_in(folder, train_into("whole", settings)).status == 0);
  REQUIRE(read_json(folder / "whole/summary.json")["step"] == step);
  const uintmax_t whole = size_of(folder / "whole/metrics.jsonl");

  std::mt19937 random(step.size() + step[0]);
  // A run that gets to its end before the signal does is checked, and another takes the remaining kills.
  for (int kills = 0, run = 0; kills < 50; ++run) {
    const std::string out = c10::str("run", run);
    for (int attempt = 0; true; ++attempt) {
      Command command(folder.path, train_into(out, settings));
      if (kills < 50) {
        wait_for_log(command, folder / out, (attempt * whole + random() % whole) / 52);
        std::this_thread::sleep_for(std::chrono::microseconds(random() % 2000));
        command.signal(SIGKILL);
      }
      const Result result = command.wait();
      INFO(result.err);
      REQUIRE_THAT(result.err, !has("warning"));
      if (result.status == 0) break;
      REQUIRE(result.status == -SIGKILL);
      ++kills;
    }
    check_same_folders(folder, out, "whole");
  }
}

TEST_CASE("a signal saves the run and sets the exit status, and a second trainer is kept out", "[trainer]") {
  const int signal = GENERATE(SIGTERM, SIGINT);
  const TemporaryFolder folder;
  folder.write("c.json", resumable_config);
  Command command(folder.path, train_into("run", {"train.epochs=1000000", "schedule=null"}));
  wait_for_log(command, folder / "run", 2000);
  command.signal(SIGSTOP);
  const Result second = kindling_in(folder, train_into("run"));
  CHECK(second.status == 2);
  CHECK_THAT(second.err, has("another trainer"));
  for (const int each : {signal, SIGCONT, signal}) command.signal(each);
  REQUIRE(command.wait().status == 128 + signal);

  const auto summary = read_json(folder / "run/summary.json");
  CHECK(summary["status"] == "interrupted");
  const auto saved = kd::read_checkpoint(kd::checkpoints_in(folder / "run/checkpoints").back());
  CHECK(saved.integer("engine/iteration") == summary["iterations"]);
  const Strings rest{c10::str("train.epochs=", summary["epochs"].get<int>() + 2), "schedule=null"};
  REQUIRE(kindling_in(folder, train_into("run", rest)).status == 0);
  REQUIRE(kindling_in(folder, train_into("whole", rest)).status == 0);
  check_same_folders(folder, "run", "whole");
}

TEST_CASE("--resume reruns a finished run, and refuses another run", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", resumable_config);
  REQUIRE(kindling_in(folder, train_into("run")).status == 0);
  std::filesystem::copy(folder / "run", folder / "copy", std::filesystem::copy_options::recursive);
  for (const char* change : {"model.hidden=[9]", "data.rows=401", "optimizer.lr=0.5", "seed=1"}) {
    const Result refused = kindling_in(folder, train_into("run", {change}));
    CHECK(refused.status == 2);
    CHECK_THAT(refused.err, has(std::string(change, std::strchr(change, '=')) + " was "));
  }
  CHECK_THAT(kindling_in(folder, train_into("run", {"train.epochs=2"})).err, has("has reached 3"));
  CHECK_THAT(kindling_in(folder, train_into("run", {"handlers.2=weight_average"})).err,
             has("cannot be added or removed"));
  folder.write("mine/metrics.csv", "mine");
  CHECK(kindling_in(folder, train_into("mine")).status == 2);
  CHECK(folder.list("mine") == Strings{"metrics.csv"});
  CHECK(read_file(folder / "run/config.json") == read_file(folder / "copy/config.json"));
  CHECK_THAT(kindling_in(folder, {"train", "c.json", "--out", "run"}).err, has("--resume"));
  CHECK(kindling_in(folder, {"train", "run/config.json", "--resume"}).status == 0);
  check_same_folders(folder, "run", "copy");

  CHECK_THAT(kindling_in(folder, train_into("run", {"train.epochs=4"})).err, has("has ended"));
  check_same_folders(folder, "run", "copy");
}

TEST_CASE("--resume follows data that has moved, and refuses data that has changed", "[trainer]") {
  const TemporaryFolder folder;
  folder.write(
      "c.json",
      R"({"data": {"type": "npy", "input": "x.npy", "target": "x.npy"}, "model": "mlp", "train": {"epochs": 1}})");
  at::Tensor rows = at::randn({50, 2}, seeded(0));
  folder.write("x.npy", npy_file(rows));
  folder.write("moved.npy", npy_file(rows));
  REQUIRE(kindling_in(folder, {"train", "c.json"}).status == 0);
  CHECK_THAT(kindling_in(folder, {"train", "c.json", "--resume", "--set", "data.input=moved.npy"}).err,
             has("after iteration 3"));
  rows[7][1] += 1;
  folder.write("x.npy", npy_file(rows));
  const Result changed = kindling_in(folder, {"train", "c.json", "--resume"});
  CHECK(changed.status == 2);
  CHECK_THAT(changed.err, has("the data has changed"));
  CHECK(folder.list("runs").size() == 1);
}

TEST_CASE("a run that fills the disk fails with the cause, and resumes once there is room", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", resumable_config);
  const Strings longer{"train.epochs=30"};
  std::optional<Command> command;
  {
    const FullDisk full(40'000);
    command.emplace(folder.path, train_into("run", longer));
  }
  const Result result = command->wait();
  CHECK(result.status == 1);
  CHECK_THAT(result.err, has("cannot write run/metrics.jsonl"));
  CHECK(read_json(folder / "run/summary.json")["status"] == "failed");
  CHECK_THAT(kindling_in(folder, train_into("run", longer)).err, has("resuming   after iteration"));
  REQUIRE(kindling_in(folder, train_into("whole", longer)).status == 0);
  check_same_folders(folder, "run", "whole");
}

TEST_CASE("the selected epoch's weights are exported and tested", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", R"({"data": {"type": "synthetic", "rows": 200, "test": 0.1}, "model": "mlp",
    "handlers": [{"type": "early_stopping", "metric": "train/loss", "goal": "maximize", "patience": 2}]})");
  const Strings average = GENERATE(Strings{}, Strings{"handlers.1=weight_average"});
  Strings one_epoch = average;
  one_epoch.insert(one_epoch.end(), {"train.epochs=1", "train.select=last"});
  REQUIRE(kindling_in(folder, train_into("stopped", average)).status == 0);
  REQUIRE(kindling_in(folder, train_into("first", one_epoch)).status == 0);
  const auto summary = read_json(folder / "stopped/summary.json");
  CHECK(summary["status"] == "early_stopped");
  CHECK(summary["stopped_by"] == "early_stopping");
  CHECK(summary["epochs"] == 3);
  CHECK(summary["selected_epoch"] == 1);
  CHECK(summary["metrics"] == read_json(folder / "first/summary.json")["metrics"]);
  CHECK((read_file(folder / "stopped/model.safetensors") == read_file(folder / "first/model.safetensors")));
  CHECK_THAT(kindling_in(folder, {"check", "c.json", "--set", "train.select=val/los"}).err,
             has("train.select") && has("val/loss"));
}

}  // namespace test
