#include <thread>

#include "support/command.hpp"

namespace test {
namespace {

void write_small_sweep(const TemporaryFolder& folder) {
  folder.write("a.csv", csv_of("x,y", 60, [](int i) { return c10::str(i, ',', i % 3); }));
  folder.write("c.json", R"({"device": "cpu", "model": {"type": "mlp", "hidden": [8]}, "train": {"epochs": 3},
    "data": {"type": "csv", "path": "a.csv", "target": "y"}, "sweep": {"folds": 2, "parameters": {"optimizer.lr": [0, 0.02]}}})");
}

Result resume_sweep(const TemporaryFolder& folder) {
  return kindling_in(folder, {"sweep", "c.json", "--out", "run", "--resume"});
}

}  // namespace

TEST_CASE("a sweep checks its whole config before it makes its folder", "[sweep]") {
  const auto [settings, cause] = GENERATE(table<Strings, std::string>({
      {{R"(handlers=[{"type": "checkpoint", "keep_best": 1, "metric": "val/mea"}])"}, "val/mea"},
      {{R"(handlers=[{"type": "mlflow", "uri": "http://me:secret@127.0.0.1:1", "enabled": false}])"}, "credentials"},
      {{"data.test=0.2", R"(sweep.parameters.loss=["mse", "cross_entropy"])"},
       "loss decides which rows are the test rows"},
      {{"data.test=0.2", R"(sweep.parameters.data.categorical=[[], ["y"]])"}, "data.categorical decides"},
  }));
  const TemporaryFolder folder;
  write_small_sweep(folder);
  const Result result = run_config(folder, "sweep", settings);
  CHECK(result.status == 2);
  CHECK_THAT(result.err, has(cause) && !has("secret"));
  CHECK_FALSE(std::filesystem::exists(folder / "run"));
}

TEST_CASE("a sweep stops if its data is saved while it runs", "[sweep]") {
  const TemporaryFolder folder;
  write_small_sweep(folder);
  const std::string before = read_file(folder / "a.csv");
  Command child(folder.path, {"sweep", "c.json", "--out", "run", "--nproc", "1", "--set", "train.epochs=3000"});
  while (child.is_running() && !std::filesystem::exists(folder / "run/sweep.json")) std::this_thread::yield();
  folder.write("a.csv", before + "1,1\n");
  const Result result = child.wait();
  CHECK(result.status == 1);
  CHECK_THAT(result.err, has("a.csv has changed while the sweep was running"));
  CHECK_FALSE(std::filesystem::exists(folder / "run/out_of_fold.csv"));
}

TEST_CASE("a resumed sweep notices a change within a folder", "[sweep]") {
  const TemporaryFolder folder;
  for (const char* name : {"cat/0.png", "cat/1.png", "dog/0.png", "dog/1.png"})
    folder.write(std::string("pictures/") + name,
                 read_file(KINDLING_FIXTURES "/release_0_2_0/pictures/pictures/train/" + std::string(name)));
  folder.write("c.json", R"({"device": "cpu", "model": "mlp", "train": {"epochs": 1}, "sweep": {"folds": 2},
    "data": {"type": "image_folder", "path": "pictures"}})");
  if (std::ranges::count(kd::build_info().features, "png") == 0) SKIP("this build reads no PNG");
  REQUIRE(run_config(folder, "sweep").status == 0);
  folder.write("pictures/cat/1.png", read_file(folder / "pictures/dog/1.png"));
  CHECK_THAT(resume_sweep(folder).err, has("pictures has changed"));
}

TEST_CASE("a resumed sweep tries a crashed trial again", "[sweep]") {
  const TemporaryFolder folder;
  write_small_sweep(folder);
  REQUIRE(kindling_in(folder, {"sweep", "c.json", "--out", "whole"}).status == 0);
  const int best = read_json(folder / "whole/summary.json")["best"]["trial"];
  const std::string crashed = GENERATE("1", "2");
  std::filesystem::copy(folder / "whole", folder / "run", std::filesystem::copy_options::recursive);
  folder.write("run/trials/trial-" + crashed + "-round-1.json",
               R"({"status": "crashed", "error": "its worker was killed"})");
  const bool had_other_best = crashed == std::to_string(best);
  if (had_other_best) folder.write("run/trials/best.json", c10::str("{\"trial\": ", 3 - best, '}'));
  const Result resumed = resume_sweep(folder);
  INFO(resumed.err);
  REQUIRE(resumed.status == 0);
  for (const char* file : {"trials.csv", "out_of_fold.csv", "best/model.safetensors"})
    CHECK(read_file(folder / "run" / file) == read_file(folder / "whole" / file));
  CHECK(std::filesystem::exists(folder / "run" / c10::str("trial-", 3 - best) / "model.safetensors") == had_other_best);
}

TEST_CASE("a sweep shows its trials' warnings", "[sweep]") {
  const TemporaryFolder folder;
  write_small_sweep(folder);
  CHECK_THAT(run_config(folder, "sweep", {R"(schedule={"type": "constant", "warmup": 1000})"}).err,
             has("warning: trial ") && has("the warm-up takes 1000 updates"));
}

}  // namespace test
