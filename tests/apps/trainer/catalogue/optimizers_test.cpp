// tests/python/test_optimizers.py compares the arithmetic with torch.optim's.
#include "support/command.hpp"

namespace test {
namespace {

struct CurveFolder : TemporaryFolder {
  CurveFolder() {
    write("c.json", table_config);
    write("a.csv", csv_of("a,b,y", 200, [](int i) { return c10::str(i % 13, ',', i % 7, ',', i % 13 * (i % 7)); }));
  }
};

}  // namespace

TEST_CASE("each further optimizer learns, resumes exactly, and is replayed with the same bits", "[trainer]") {
  const std::string optimizer = GENERATE(R"({"type": "rmsprop", "momentum": 0.5, "centered": true})",
                                         R"({"type": "radam", "lr": 0.1})", R"({"type": "lion", "lr": 0.01})",
                                         R"({"type": "muon", "lr": 0.03})", R"({"type": "lbfgs", "history_size": 5})");
  CAPTURE(optimizer);
  const bool is_lbfgs = optimizer.find("lbfgs") != std::string::npos;
  const auto weights_after = [&](const Strings& epochs, const std::string& step) {
    const CurveFolder folder;
    for (const std::string& count : epochs) {
      const Result result = run_config(folder, "resume",
                                       {"optimizer=" + optimizer, "train.step=" + step, "train.epochs=" + count,
                                        is_lbfgs ? "train.batch_size=200" : "train.batch_size=16"});
      INFO(result.err);
      REQUIRE(result.status == 0);
    }
    CHECK(read_json(folder / "run/summary.json")["metrics"]["val/r2"] > 0.7);
    return read_file(folder / "run/model.safetensors");
  };
  const std::string whole = weights_after({"6"}, "eager");
  CHECK(weights_after({"2", "6"}, "eager") == whole);
  if (!is_lbfgs) CHECK(weights_after({"6"}, "graph") == whole);
}

TEST_CASE("what L-BFGS or a chain of schedules cannot do is refused before the run", "[trainer]") {
  const CurveFolder folder;
  CHECK_THAT(run_config(folder, "check", {"optimizer=lbfgs", "train.clip_norm=1"}).err,
             has("cannot go with accumulation"));
  CHECK_THAT(run_config(folder, "check", {R"(schedule={"type": "chain", "schedules": ["linear", "cosine"]})"}).err,
             has("schedule: each schedule of a chain but the last needs a length"));
  kd::Lbfgs optimizer({{"w", parameter({1})}});
  CHECK_THROWS_WITH(kd::Update(optimizer)(optimizer.parameters()["w"].sum()), has("call its step() with a function"));
}

TEST_CASE("find-lr suggests a rate that trains well, and writes nothing", "[trainer]") {
  const CurveFolder folder;
  const Result result =
      kindling_in(folder, {"find-lr", "c.json", "--set", "schedule=cosine", "--set", "train.batch_size=160"});
  REQUIRE(result.status == 0);
  CHECK_THAT(result.err, has("try --set optimizer.lr="));
  CHECK(folder.list() == Strings{"a.csv", "c.json"});
  const auto search = nlohmann::json::parse(result.out);
  CHECK(search["rates"].size() == search["losses"].size());
  REQUIRE(run_config(folder, "train", {"optimizer.lr=" + search["suggestion"].dump(), "train.epochs=10"}).status == 0);
  CHECK(read_json(folder / "run/summary.json")["metrics"]["val/r2"] > 0.9);
}

}  // namespace test
