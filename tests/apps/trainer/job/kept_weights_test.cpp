// No command loses a trained model, mixes two runs, or reports the scores of other weights than it exports.
#include <thread>

#include "support/command.hpp"
#include "support/files.hpp"
#include "support/limits.hpp"

namespace test {
namespace {

struct LineRun {
  LineRun() {
    folder.write("c.json", table_config);
    folder.write("a.csv", line(1));
  }

  static std::string line(int unit, const std::string& colour = "red") {
    return csv_of("x,colour,y", 200,
                  [&](int i) { return c10::str(i, ',', i % 2 == 0 ? colour : "blue", ',', unit * i); });
  }
  [[nodiscard]] std::string weights() const { return read_file(folder / "run/model.safetensors"); }
  [[nodiscard]] nlohmann::json summary() const { return read_json(folder / "run/summary.json"); }
  [[nodiscard]] double evaluated(const char* metric) const {
    return nlohmann::json::parse(kindling_in(folder, {"eval", "run"}).out).at(metric);
  }
  void wait_for_checkpoint(const Command& command) const {
    while (kd::checkpoints_in(folder / "run/checkpoints").empty() && command.is_running())
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  TemporaryFolder folder;
};

}  // namespace

TEST_CASE("a run with weights and no whole checkpoint is never trained again", "[trainer]") {
  const std::string lost = GENERATE("deleted", "damaged", "never saved");
  CAPTURE(lost);
  const LineRun run;
  REQUIRE(run_config(run.folder, "train",
                     {c10::str(R"(handlers=[{"type": "checkpoint", "enabled": )",
                               lost == "never saved" ? "false" : "true", "}]")})
              .status == 0);
  for (const auto& path : kd::checkpoints_in(run.folder / "run/checkpoints"))
    lost == "deleted" ? void(std::filesystem::remove(path)) : std::filesystem::resize_file(path, 100);
  const std::string weights = run.weights();
  const auto summary = run.summary();
  run.folder.write("b.csv", LineRun::line(-1));
  CHECK(run_config(run.folder, "resume", {"data.path=b.csv"}).status == 2);
  const Result longer = run_config(run.folder, "resume", {"train.epochs=4"});
  CHECK(longer.status == 2);
  CHECK_THAT(longer.err, has("no whole checkpoint") && !has("from the beginning"));

  const Result same = run_config(run.folder, "resume");
  REQUIRE(same.status == 0);
  CHECK(nlohmann::json::parse(same.out)["metrics"] == summary["metrics"]);
  CHECK((run.weights() == weights));
  CHECK(run.summary() == summary);
}

TEST_CASE("an older checkpoint does not let a shorter run replace the weights", "[trainer]") {
  const LineRun run;
  REQUIRE(run_config(run.folder, "train").status == 0);
  std::filesystem::remove(kd::checkpoints_in(run.folder / "run/checkpoints").back());
  const Result shorter = run_config(run.folder, "resume", {"train.epochs=2"});
  CHECK(shorter.status == 2);
  CHECK_THAT(shorter.err, has("has reached 3"));

  const std::string weights = run.weights();
  const auto summary = run.summary();
  const Result stopped = run_config(run.folder, "resume", {R"(handlers=[{"type": "time_limit", "seconds": 1e-9}])"});
  CHECK_THAT(stopped.err, has("of iteration 30 are kept"));
  CHECK((run.weights() == weights));
  CHECK(run.summary() == summary);
}

TEST_CASE("predict does not write over a part of the model", "[trainer]") {
  const LineRun run;
  REQUIRE(run_config(run.folder, "train").status == 0);
  for (const char* file : {"run/preprocessing.json", "run/model.safetensors"})
    CHECK_THAT(kindling_in(run.folder, {"predict", "run", "a.csv", "--out", file}).err, has("part of a trained model"));
}

TEST_CASE("--resume notices changes that a new encoding would hide", "[trainer]") {
  const LineRun run;
  const Strings tested{"data.test=0.1", "data.split=time", "data.split_column=x", "data.features=[\"x\",\"colour\"]",
                       "train.refit=false"};
  REQUIRE(run_config(run.folder, "train", tested).status == 0);
  const std::string original = LineRun::line(1);
  const std::string scaled_input =
      csv_of("x,colour,y", 200, [](int i) { return c10::str(4 * i, i % 2 == 0 ? ",red," : ",blue,", i); });
  const std::string other_test_row = original.substr(0, original.size() - 2) + "8\n";
  const auto changed = GENERATE_COPY(LineRun::line(1024), LineRun::line(1, "rose"), scaled_input, other_test_row);
  run.folder.write("a.csv", changed);
  const std::string preprocessing = read_file(run.folder / "run/preprocessing.json");
  const Result refused = run_config(run.folder, "resume", tested);
  CHECK(refused.status == 2);
  CHECK_THAT(refused.err, has("the data has changed"));
  CHECK(read_file(run.folder / "run/preprocessing.json") == preprocessing);
  CHECK(kindling_in(run.folder, {"eval", "run"}).status == 2);

  std::string saved_again = original;
  std::ranges::replace(saved_again, ',', ';');
  run.folder.write("a.csv", saved_again);
  CHECK(run_config(run.folder, "resume", tested).status == 0);
}

TEST_CASE("--resume notices a change in any row of a large array", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", R"({"data": {"type": "npy", "input": "x.npy", "target": "y.npy", "validation": 0},
    "model": {"type": "mlp", "hidden": []}, "train": {"epochs": 1, "iterations": 1}})");
  const at::Tensor rows = at::zeros({1100, 1 << 14});
  folder.write("x.npy", npy_file(rows));
  folder.write("y.npy", npy_file(at::randn({1100}, seeded(0))));
  REQUIRE(run_config(folder, "train").status == 0);
  rows[1][0] = 1;
  folder.write("x.npy", npy_file(rows));
  CHECK_THAT(run_config(folder, "resume").err, has("the data has changed"));
}

TEST_CASE("a disk that is full from the start leaves a folder in which the same command works", "[trainer]") {
  const std::string verb = GENERATE("train", "resume");
  const LineRun run;
  {
    // With less room, LLVM's OpenMP leaves an empty file in /dev/shm, which crashes the next process with the same id.
    const FullDisk full(GENERATE(1024, 1500));
    CHECK(run_config(run.folder, verb).status == 1);
  }
  run.folder.write("run/.config.json.1-1.partial", "of a process that was killed");
  CHECK(run_config(run.folder, verb).status == 0);
  CHECK(std::ranges::none_of(run.folder.list("run"), [](const auto& name) { return name.ends_with(".partial"); }));
}

TEST_CASE("a run that diverges exports its best epoch, or names its last checkpoint", "[trainer]") {
  const LineRun run;
  Strings settings{R"(optimizer={"type": "sgd", "lr": 0.05})",
                   R"(schedule={"type": "step", "period": 2, "gamma": 1e12})"};
  const bool selects = GENERATE(true, false);
  if (!selects) settings.emplace_back("train.select=last");
  const Result result = run_config(run.folder, "train", settings);
  CHECK(result.status == 1);
  CHECK(run.summary()["status"] == "failed");
  if (selects) {
    CHECK_THAT(result.err, has("diverged") && has("epoch 2, the best by val/loss"));
    CHECK(run.evaluated("mae") == Approx(run.summary()["metrics"]["val/mae"].get<double>()));
  } else {
    CHECK_THAT(result.err, has("diverged") && has("run/checkpoints/step-000000020.safetensors"));
  }
}

TEST_CASE("a run that diverges slowly names the epoch that was good", "[trainer]") {
  const LineRun run;
  const Result result = run_config(run.folder, "train",
                                   {"model.hidden=[]", "train.epochs=20", "train.select=last",
                                    R"(optimizer={"type": "sgd", "lr": 0.15, "momentum": 0})",
                                    R"(schedule={"type": "step", "period": 4, "gamma": 10})"});
  CHECK(result.status == 1);
  CHECK_THAT(result.err, has("The last whole epoch had a val/loss of") && has("train.select"));
}

TEST_CASE("a run that stops within an epoch reports no score of earlier weights", "[trainer]") {
  const LineRun run;
  REQUIRE(run_config(run.folder, "train", {"train.select=last"}).status == 0);
  // A time limit lets one step pass.
  const std::string limit = R"(handlers=[{"type": "time_limit", "seconds": 1e-9}])";
  REQUIRE(run_config(run.folder, "resume", {"train.epochs=9", limit}).status == 0);
  CHECK(run.summary()["iterations"] == 31);
  CHECK(run.summary()["selected_epoch"] == 4);
  CHECK(run.summary()["metrics"]["val/mae"].get<double>() == Approx(run.evaluated("mae")).epsilon(1e-9));
}

TEST_CASE("the trainer says when an earlier epoch was clearly better than the last", "[trainer]") {
  const LineRun run;
  const bool spoils = GENERATE(true, false);
  const Result result =
      run_config(run.folder, "train",
                 {"optimizer.lr=0.02", "train.select=last",
                  c10::str(R"(schedule={"type": "step", "period": 2, "gamma": )", spoils ? 1000 : 0.1, '}')});
  REQUIRE(result.status == 0);
  CHECK((result.err.find("but epoch 2 had") != std::string::npos) == spoils);
  CHECK((result.err.find("train.select") != std::string::npos) == spoils);
}

TEST_CASE("SIGHUP saves the run, unless it is ignored", "[trainer]") {
  const LineRun run;
  const bool is_ignored = GENERATE(false, true);
  const char* ranks = GENERATE("1", "2");
  const auto earlier = std::signal(SIGHUP, is_ignored ? SIG_IGN : SIG_DFL);
  Command command(run.folder.path,
                  {"train", "c.json", "--out", "run", "--nproc", ranks, "--set", "train.epochs=1000000"});
  std::signal(SIGHUP, earlier);
  run.wait_for_checkpoint(command);
  command.signal(SIGHUP);
  if (is_ignored) command.signal(SIGTERM);
  REQUIRE(command.wait().status == (is_ignored ? 143 : 129));
  const auto saved = kd::read_checkpoint(kd::checkpoints_in(run.folder / "run/checkpoints").back());
  CHECK(saved.integer("engine/iteration") == run.summary()["iterations"]);
  if (const auto metrics = run.summary()["metrics"]; metrics.contains("val/mae"))
    CHECK(metrics["val/mae"].get<double>() == Approx(run.evaluated("mae")));
}

TEST_CASE("a closed stderr does not end a run, and a result that is lost is a failure", "[trainer]") {
  const LineRun run;
  const std::string closing = GENERATE("2>&-", "2>&- <&-", "2>&1 >out | true");
  CAPTURE(closing);
  shell_in(run.folder, "$0 train c.json --out run " + closing);
  CHECK(run.summary()["status"] == "completed");
  CHECK(read_json_lines(run.folder / "run/metrics.jsonl").size() == 3);
  for (const char* command : {"train c.json --out run --resume", "eval run", "check c.json", "--version"}) {
    const Result result = shell_in(run.folder, c10::str("$0 ", command, closing == "2>&-" ? " >&-" : " >/dev/full"));
    CHECK(result.status == 1);
    CHECK_THAT(result.err, has("cannot write the result"));
  }
}

TEST_CASE("min_seconds passes over checkpoints, but not the last", "[trainer]") {
  const LineRun run;
  REQUIRE(run_config(run.folder, "train", {R"(handlers=[{"type": "checkpoint", "every": 1, "min_seconds": 1e6}])"})
              .status == 0);
  CHECK(run.folder.list("run/checkpoints") == Strings{"step-000000030.safetensors"});
  REQUIRE(
      run_config(run.folder, "resume", {R"(handlers=[{"type": "checkpoint", "min_seconds": 1e-9}])", "train.epochs=5"})
          .status == 0);
  CHECK(run.folder.list("run/checkpoints") == Strings{"step-000000040.safetensors", "step-000000050.safetensors"});
}

}  // namespace test
