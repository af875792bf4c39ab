// The files in tests/fixtures stand for what users have on their disks, so they are never made anew.
#include <regex>

#include "support/stored_run.hpp"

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
  CHECK(read_json(folder / "run/config.json")["train"]["exact_replay"] == true);
  REQUIRE(kindling_in(folder, {"train", "run/config.json", "--out", "whole"}).status == 0);
  const auto expected = kd::read_safetensors(folder / "whole/model.safetensors").tensors;
  for (const auto& [key, tensor] : kd::read_safetensors(folder / "run/model.safetensors").tensors)
    CHECK(tensor.allclose(expected[key], 1e-4, 1e-5));
  CHECK(read_json_lines(folder / "run/metrics.jsonl").size() == 3);
}

namespace {

// Cell by cell: the same text, or nearly the same number.
void check_same_csv(std::string actual, std::string expected) {
  for (std::string* text : {&actual, &expected}) std::ranges::replace(*text, '\n', ',');
  REQUIRE(std::ranges::count(actual, ',') == std::ranges::count(expected, ','));
  std::istringstream ours(actual);
  std::istringstream theirs(expected);
  for (std::string a, b; std::getline(ours, a, ',') && std::getline(theirs, b, ',');) {
    if (a != b) CHECK(std::stod(a) == Approx(std::stod(b)).margin(1e-5));
  }
}

}  // namespace

// predictions.csv has what the version that stored the run has made of new.csv.
TEST_CASE("a run of tabular in format 2 evaluates, predicts and resumes", "[trainer]") {
  const TemporaryFolder folder;
  std::filesystem::copy("tests/fixtures/table_format_2", folder.path, std::filesystem::copy_options::recursive);
  const Result scored = kindling_in(folder, {"eval", "run"});
  REQUIRE(scored.status == 0);
  CHECK(nlohmann::json::parse(scored.out)["mae"].get<double>() ==
        Approx(read_json(folder / "run/summary.json")["metrics"]["val/mae"].get<double>()).margin(1e-5));
  check_same_csv(kindling_in(folder, {"predict", "run", "new.csv"}).out, read_file(folder / "predictions.csv"));

  const Result resumed = kindling_in(folder, {"train", "run/config.json", "--resume", "--set", "train.epochs=11"});
  CHECK(resumed.status == 0);
  CHECK_THAT(resumed.err, has("resuming   after iteration 20"));
  CHECK(read_json_lines(folder / "run/metrics.jsonl").size() == 11);
}

TEST_CASE("a run of tabular's version 2 on shards evaluates, predicts and resumes", "[trainer]") {
  const TemporaryFolder folder;
  std::filesystem::copy(KINDLING_FIXTURES "/tabular_version_2", folder.path, std::filesystem::copy_options::recursive);
  check_stored_run(folder, "table/half=2");
}

// Both sweeps were stored in the folder /project. The unfinished one has the first round of two trials.
TEST_CASE("a sweep in format 1 predicts, is compared, and resumes", "[sweep]") {
  const TemporaryFolder folder;
  std::filesystem::copy(KINDLING_FIXTURES "/sweep_format_1", folder.path, std::filesystem::copy_options::recursive);
  check_same_csv(kindling_in(folder, {"predict", "finished", "new.csv"}).out, read_file(folder / "predictions.csv"));
  CHECK_THAT(kindling_in(folder, {"compare", "finished"}).out, has("0.47461"));

  folder.write("unfinished/sweep.json", std::regex_replace(read_file(folder / "unfinished/sweep.json"),
                                                           std::regex("/project"), canonical(folder.path).string()));
  const Result resumed = kindling_in(folder, {"sweep", "config.json", "--out", "unfinished", "--resume"});
  INFO(resumed.err);
  REQUIRE(resumed.status == 0);
  CHECK_THAT(resumed.err, has("trial 2 (") && !has("trial 1 ("));
  for (const std::string file : {"trials.csv", "out_of_fold.csv"})
    check_same_csv(read_file(folder / "unfinished" / file), read_file(folder / "finished" / file));
}

// It has finished one of its two trials, on a series that it has split at random.
TEST_CASE("a sweep of release 0.2.0 goes on with that release's defaults", "[sweep]") {
  const TemporaryFolder folder;
  std::filesystem::copy(KINDLING_FIXTURES "/release_0_2_0/series_sweep", folder.path,
                        std::filesystem::copy_options::recursive);
  folder.write("run/sweep.json",
               std::regex_replace(read_file(folder / "run/sweep.json"), std::regex("/project"), folder.path.string()));
  const Result resumed = kindling_in(folder, {"sweep", "c.json", "--out", "run", "--resume"});
  INFO(resumed.err);
  REQUIRE(resumed.status == 0);
  check_same_csv(read_file(folder / "run/trials.csv"), read_file(folder / "expected/trials.csv"));
  check_same_csv(kindling_in(folder, {"predict", "run", "new.csv"}).out,
                 read_file(folder / "expected/predictions.csv"));
}

TEST_CASE("a run of release 0.1.0 whose data is gone predicts with --encoding", "[trainer]") {
  const TemporaryFolder folder;
  std::filesystem::copy(KINDLING_FIXTURES "/release_0_1_0/windows_table", folder.path,
                        std::filesystem::copy_options::recursive);
  std::filesystem::remove(folder / "sheet.csv");
  check_same_csv(kindling_in(folder, {"predict", "run", "new.csv", "--encoding", "windows-1252"}).out,
                 read_file(folder / "expected/predictions.csv"));
}

// The folder "expected" has what that release itself made of each run.
TEST_CASE("a run of an earlier release evaluates, predicts and resumes as it did there", "[trainer]") {
  const std::string name = GENERATE("0_1_0/cnn", "0_1_0/recommender", "0_1_0/torchscript", "0_1_0/interrupted",
                                    "0_1_0/windows_table", "0_2_0/quotes", "0_2_0/series");
  CAPTURE(name);
  const TemporaryFolder folder;
  std::filesystem::copy("tests/fixtures/release_" + name, folder.path, std::filesystem::copy_options::recursive);
  const Result scored = kindling_in(folder, {"eval", "run"});
  REQUIRE(scored.status == 0);
  const auto scores = read_json(folder / "expected/eval.json");
  for (const auto& [metric, value] : scores.items())
    CHECK(nlohmann::json::parse(scored.out)[metric].get<double>() == Approx(value.get<double>()).margin(1e-5));
  const char* input = std::filesystem::exists(folder / "new.csv") ? "new.csv" : "new.npy";
  check_same_csv(kindling_in(folder, {"predict", "run", input}).out, read_file(folder / "expected/predictions.csv"));

  // The user's own config, where the fixture has it, leaves the defaults open.
  const char* config = std::filesystem::exists(folder / "c.json") ? "c.json" : "run/config.json";
  const Result resumed = kindling_in(folder, {"train", config, "--out", "run", "--resume", "--set", "train.epochs=4"});
  INFO(resumed.err);
  REQUIRE(resumed.status == 0);
  CHECK_THAT(resumed.err, has("resuming   after iteration") && !has("starts afresh"));
  const auto weights = kd::read_safetensors(folder / "run/model.safetensors").tensors;
  for (const auto& [key, tensor] : kd::read_safetensors(folder / "expected/resumed.safetensors").tensors)
    CHECK(weights[key].allclose(tensor, 1e-3, 1e-4));
  const auto rows = read_json_lines(folder / "run/metrics.jsonl");
  const auto expected = read_json_lines(folder / "expected/resumed.jsonl");
  REQUIRE(rows.size() == expected.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    for (const char* logged : {"train/loss", "train/roc_auc", "val/loss", "lr"})
      CHECK(rows[i].value(logged, 0.0) == Approx(expected[i].value(logged, 0.0)).margin(1e-3));
  }
  CHECK(kindling_in(folder, {"eval", "run"}).status == 0);  // The resume has saved it as this release does.
}

}  // namespace test
