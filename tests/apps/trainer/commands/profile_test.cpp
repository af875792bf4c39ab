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

}  // namespace test
