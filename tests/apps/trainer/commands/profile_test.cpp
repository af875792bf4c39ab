#include "support/command.hpp"

namespace test {

TEST_CASE("profile stops by itself, prints a report, and writes a trace but no weights", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", R"({"data": {"type": "synthetic", "rows": 200}, "model": {"type": "mlp", "hidden": [8]},
                             "train": {"epochs": 1000, "batch_size": 4}})");
  const Result result = kindling_in(folder, {"profile", "c.json", "--out", "run"});
  INFO(result.err);
  REQUIRE(result.status == 0);
  CHECK_THAT(result.out, has("the data source") && has("the step") && has("verdict") && has("remedy"));
  CHECK(folder.list("run") == Strings{"checkpoints", "metrics.jsonl", "report.html", "trace.json"});
  CHECK(read_json_lines(folder / "run/metrics.jsonl").size() <= 5);  // Of 40 iterations each.
  CHECK(read_json(folder / "run/trace.json").at("traceEvents").size() > 1);

  CHECK(kindling_in(folder, {"profile", "c.json", "--out", "run"}).status == 2);
  CHECK(kindling_in(folder, {"profile", "c.json", "--set", "train.epoch=3"}).status == 2);
  CHECK(folder.list() == Strings{"c.json", "run"});
}

TEST_CASE("the profile of an eager step lists its operators, with the work of its products", "[trainer]") {
  const kd::Model model = kd::mlp({.inputs = 3, .hidden = {8}, .outputs = 1});
  kd::Sgd optimizer(model.parameters(), {.lr = 0.01});
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse, {.path = kd::StepPath::eager}));
  const auto profiler = trainer.attach(kd::Profiler());
  trainer.run(kd::Loader(kd::synthetic({.rows = 100}), {.batch_size = 10}), {.epochs = 1});
  const kd::ProfileReport report = profiler->report();
  const auto products = std::ranges::find(report.operator_times, "aten::addmm", &kd::OperatorTime::name);
  REQUIRE(products != report.operator_times.end());
  CHECK(products->calls == 2);
  CHECK(products->flop == 2 * 10 * (3 * 8 + 8 * 1));
  CHECK_THAT(c10::str(report), has("GFLOP/s"));
}

}  // namespace test
