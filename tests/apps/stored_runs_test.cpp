// The files in tests/fixtures stand for what users have on their disks, so they are never made anew.
#include "support/command.hpp"

namespace test {

TEST_CASE("a run that was saved in format 1 resumes, evaluates and predicts", "[trainer]") {
  const std::string name = GENERATE("synthetic", "table");
  const TemporaryFolder folder;
  std::filesystem::copy("tests/fixtures/format_1/" + name, folder / "run", std::filesystem::copy_options::recursive);
  const Result scored = kindling_in(folder, {"eval", "run"});
  REQUIRE(scored.status == 0);
  CHECK(nlohmann::json::parse(scored.out)["loss"].get<double>() ==
        Approx(read_json(folder / "run/summary.json")["metrics"]["val/loss"].get<double>()).epsilon(1e-4));
  if (name == "table") {
    const auto input = folder.write("new.csv", "size,colour\n-3,red\n3,blue\n");
    CHECK_THAT(kindling_in(folder, {"predict", "run", input}).out, has("probability_small\nsmall,") && has("\nlarge,"));
  }

  const Result result = kindling_in(folder, {"train", "run/config.json", "--resume", "--set", "train.epochs=3"});
  CHECK(result.status == 0);
  CHECK_THAT(result.err, has("resuming   after iteration 6") && !has("starts afresh"));
  REQUIRE(kindling_in(folder, {"train", "run/config.json", "--out", "whole"}).status == 0);
  const auto expected = kd::read_safetensors(folder / "whole/model.safetensors").tensors;
  for (const auto& [key, tensor] : kd::read_safetensors(folder / "run/model.safetensors").tensors)
    CHECK(tensor.allclose(expected[key], 1e-4, 1e-5));
  CHECK(read_json_lines(folder / "run/metrics.jsonl").size() == 3);
}

}  // namespace test
