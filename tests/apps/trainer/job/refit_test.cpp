#include <csignal>
#include <thread>

#include "support/command.hpp"

namespace test {
namespace {

// The shop "new" opens on row 75, which only the validation and the test rows have.
void write_shop_series(const TemporaryFolder& folder) {
  folder.write("a.csv", csv_of("day,shop,x,y", 100, [](int i) {
                 const bool is_new = i >= 75 && i % 2 == 1;
                 return c10::str("2024-", 1 + i / 10, '-', 1 + i % 10, is_new ? ",new," : ",old,", i % 7, ',',
                                 i % 7 + (is_new ? 9 : 0));
               }));
  folder.write("c.json", R"({"device": "cpu", "threads": 1, "model": {"type": "mlp", "hidden": [8], "dropout": 0.1},
    "data": {"type": "csv", "path": "a.csv", "target": "y", "id": "day", "test": 0.1}, "schedule": "cosine", "train": {"epochs": 6}})");
}

std::string exported_bytes(const TemporaryFolder& folder, const std::string& run) {
  return read_file(folder / run / "model.safetensors") + read_file(folder / run / "preprocessing.json");
}

}  // namespace

TEST_CASE("a series is scored on its latest rows, and then refitted with them", "[trainer]") {
  const TemporaryFolder folder;
  write_shop_series(folder);
  const Result result = run_config(folder, "train");
  REQUIRE(result.status == 0);
  CHECK_THAT(result.err, has("split by time") && has("\"day\""));
  const auto summary = read_json(folder / "run/summary.json");
  CHECK(summary["status"] == "completed");
  CHECK(summary["refit"]["rows"] == 90);
  CHECK_THAT(summary["refit"]["note"].get<std::string>(), has("first fit"));

  const auto metrics_of = [&](const std::string& out, const Strings& settings) {
    Strings arguments{"train", "c.json", "--out", out};
    for (const std::string& setting : settings) arguments.insert(arguments.end(), {"--set", setting});
    return nlohmann::json::parse(kindling_in(folder, arguments).out)["metrics"];
  };
  CHECK(summary["metrics"]["val/mae"] == metrics_of("first", {"train.refit=false"})["val/mae"]);
  CHECK(summary["metrics"]["test/mae"] ==
        metrics_of("all", {"data.validation=0", "train.epochs=" + summary["selected_epoch"].dump()})["test/mae"]);
  CHECK(exported_bytes(folder, "run") == exported_bytes(folder, "all"));

  CHECK(kindling_in(folder, {"predict", "run", "a.csv"}).err.empty());  // It knows the new shop.
  CHECK_THAT(kindling_in(folder, {"eval", "run"}).err, has("has trained on the validation rows"));
  const auto from_checkpoint = [&](const std::string& run) {
    return kindling_in(folder, {"eval", run, "--checkpoint", folder.list("first/checkpoints").back()}).out;
  };
  CHECK_THAT(from_checkpoint("run"), has("mae") && has(from_checkpoint("first")));
  REQUIRE(run_config(folder, "resume").status == 0);
  CHECK(exported_bytes(folder, "run") == exported_bytes(folder, "all"));
}

TEST_CASE("a run with a refit resumes exactly in either fit", "[killed]") {
  const TemporaryFolder folder;
  write_shop_series(folder);
  const Strings command{"train", "c.json", "--resume", "--set", "train.epochs=150", "--set", "train.select=last",
                        "--out"};
  const auto into = [&](const char* out) {
    Strings arguments = command;
    arguments.emplace_back(out);
    return arguments;
  };
  const Result whole = kindling_in(folder, into("whole"));
  REQUIRE(whole.status == 0);
  const int signal = GENERATE(SIGTERM, SIGKILL);
  for (const char* checkpoints : {"run/checkpoints", "run/refit/checkpoints"}) {
    Command child(folder.path, into("run"));
    while (child.is_running() && kd::checkpoints_in(folder / checkpoints).empty()) std::this_thread::yield();
    child.signal(signal);
    const int status = child.wait().status;
    CHECK((status == 0 || status == (signal == SIGKILL ? -SIGKILL : 128 + SIGTERM)));
  }
  const Result resumed = kindling_in(folder, into("run"));
  REQUIRE(resumed.status == 0);
  CHECK(exported_bytes(folder, "run") == exported_bytes(folder, "whole"));
  for (const char* key : {"metrics", "refit", "status"})
    CHECK(nlohmann::json::parse(resumed.out)[key] == nlohmann::json::parse(whole.out)[key]);
  for (const char* log : {"metrics.jsonl", "refit/metrics.jsonl"})
    CHECK(read_file(folder / "run" / log) == read_file(folder / "whole" / log));
}

TEST_CASE("a refit goes with any data, with ranks, and with what follows the validation", "[ranks]") {
  const TemporaryFolder folder;
  folder.write("c.json",
               R"({"device": "cpu", "threads": 1, "model": "mlp", "schedule": {"type": "plateau", "metric": "val/mae"},
    "data": {"type": "synthetic", "rows": 64, "validation": {"rows": 32}}, "train": {"epochs": 2, "refit": true},
    "handlers": ["early_stopping", {"type": "checkpoint", "keep_best": 1, "metric": "val/mae"}]})");
  for (const int epochs : {2, 3}) {
    const Result result = kindling_in(folder, {"train", "c.json", "--out", "run", "--resume", "--nproc", "2", "--set",
                                               c10::str("train.epochs=", epochs)});
    INFO(result.err);
    REQUIRE(result.status == 0);
    const auto summary = nlohmann::json::parse(result.out);
    CHECK(summary["refit"]["rows"] == 96);
    CHECK(summary["refit"]["epochs"] == epochs);
    CHECK(exported_bytes(folder, "run") == exported_bytes(folder, "run/refit"));
  }
}

}  // namespace test
