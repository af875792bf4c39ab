// `train --resume` on a run that was killed, and has logs but no checkpoint to go on from.
#include "support/command.hpp"

namespace test {

TEST_CASE("a run that starts over keeps its logs, and never does so because its checkpoints are damaged", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", R"({"device": "cpu", "threads": 1, "data": {"type": "synthetic", "rows": 64},
      "model": {"type": "mlp", "hidden": [4]}, "train": {"epochs": 3}, "handlers": [{"type": "tensorboard"}]})");
  REQUIRE(run_config(folder, "train").status == 0);
  for (const char* name : {"run/model.safetensors", "run/summary.json"}) std::filesystem::remove(folder / name);
  const std::string log = read_file(folder / "run/metrics.jsonl");
  const Strings events = folder.list("run/tensorboard");
  const auto checkpoints = kd::checkpoints_in(folder / "run/checkpoints");
  for (const auto& path : checkpoints) std::filesystem::resize_file(path, 100);

  const Result refused = run_config(folder, "resume");
  CHECK(refused.status == 2);
  CHECK_THAT(refused.err, has("every checkpoint") && has("to start over"));
  CHECK(kd::checkpoints_in(folder / "run/checkpoints") == checkpoints);
  CHECK(read_file(folder / "run/metrics.jsonl") == log);

  std::filesystem::rename(folder / "run/checkpoints", folder / "damaged");
  REQUIRE(run_config(folder, "resume", {"train.epochs=2"}).status == 0);
  CHECK(read_file(folder / "run/metrics.jsonl.old-1") == log);
  CHECK(folder.list("run/tensorboard/events.old-1") == events);
  CHECK(read_json_lines(folder / "run/metrics.jsonl").size() == 2);
}

}  // namespace test
