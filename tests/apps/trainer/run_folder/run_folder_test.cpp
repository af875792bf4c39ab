#include "support/command.hpp"

namespace test {
namespace {

// Classes "no" and "yes", by the sign of x.
struct SignRun {
  SignRun() {
    write_table(1);
    folder.write("c.json", R"({"threads": 1, "model": "mlp", "train": {"epochs": 1},
                               "data": {"type": "csv", "path": "t.csv", "target": "y", "id": "who"}})");
  }
  void write_table(int shift) const {
    std::string text = "who,x,y\n";
    for (int x = -20; x < 20; ++x) text += c10::str('u', x, ',', x == 0 ? shift : x, x < 0 ? ",no\n" : ",yes\n");
    folder.write("t.csv", text);
  }
  [[nodiscard]] Result train(const std::string& setting = "seed=0") const {
    return kindling_in(folder, {"train", "c.json", "--out", "run", "--resume", "--set", setting});
  }

  TemporaryFolder folder;
};

}  // namespace

TEST_CASE("a trained run knows its data and its loss", "[trainer]") {
  const SignRun run;
  REQUIRE(run.train().status == 0);
  CHECK_THAT(run.train(R"(classes.weights={"yes": 5})").err, has("classes.weights was"));
  CHECK_THAT(run.train("model.weights=run/model.safetensors").err, has("model.weights was"));
  CHECK(kindling_in(run.folder, {"eval", "run"}).status == 0);
  run.write_table(2);
  CHECK_THAT(kindling_in(run.folder, {"eval", "run"}).err, has("the data has changed"));

  run.folder.write("new.csv", "who,x\n@bob,1\n+44 20,1\n@SUM(A1),1\n=1,1\n");
  CHECK_THAT(kindling_in(run.folder, {"predict", "run", "new.csv"}).out,
             has("\n@bob,") && has("\n+44 20,") && has("\n'@SUM(A1),") && has("\n'=1,"));
}

TEST_CASE("a run that failed before its first checkpoint can be mended in place", "[trainer]") {
  const SignRun run;
  REQUIRE(run.train("optimizer.lr=1e30").status == 1);
  CHECK(run.train().status == 0);
}

TEST_CASE("--resume takes neither a profile nor the user's own folder for a run", "[trainer]") {
  const SignRun run;
  REQUIRE(kindling_in(run.folder, {"profile", "c.json"}).status == 0);
  CHECK_THAT(kindling_in(run.folder, {"train", "c.json", "--resume"}).err, !has("resuming"));

  const std::string config = read_file(run.folder / "c.json");
  run.folder.write("config.json", config);
  std::filesystem::create_directory(run.folder / "checkpoints");
  CHECK(kindling_in(run.folder, {"train", "config.json", "--resume"}).status == 0);
  CHECK(kindling_in(run.folder, {"train", "config.json", "--resume", "--out", "."}).status == 2);
  CHECK(read_file(run.folder / "config.json") == config);
}

TEST_CASE("two handlers that would write one file are refused", "[trainer]") {
  const Result result = SignRun().train(R"(handlers=["jsonl", {"type": "jsonl", "every": 5}])");
  CHECK(result.status == 2);
  CHECK_THAT(result.err, has("handlers.1") && has("only one"));
}

}  // namespace test
