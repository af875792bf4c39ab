#include <kindling/apps/trainer/config/document.hpp>
#include <kindling/apps/trainer/registry.hpp>

#include "support/command.hpp"
#include "support/images.hpp"
#include "support/stored_run.hpp"

namespace test {

TEST_CASE("a folder of pictures trains, and its run predicts and scores further ones", "[trainer]") {
  const TemporaryFolder folder;
  for (int i = 0; i < 40; ++i) {
    folder.write(c10::str("all/", i < 30 ? "dark/" : "light/", i, ".png"), plain_png(4, 4, i < 30 ? i : 200 + i));
  }
  folder.write("all/dark/notes.txt", "text");
  folder.write("c.json", R"({"data": {"type": "image_folder", "path": "all", "test": 0.1}, "optimizer": {"lr": 0.02},
    "model": {"type": "mlp", "hidden": [8]}, "train": {"epochs": 20, "batch_size": 8}})");
  const Result trained = kindling_in(folder, {"train", "c.json", "--out", "run"});
  INFO(trained.err);
  REQUIRE(trained.status == 0);
  CHECK_THAT(trained.err, has("[3, 4, 4]") && has("notes.txt"));
  const auto summary = read_json(folder / "run/summary.json");
  CHECK(summary["rows"]["train"] == 28);
  CHECK(summary["metrics"]["val/accuracy"] == 1);

  folder.write("new/light/a.png", plain_png(9, 6, 230));
  folder.write("new/b.png", plain_png(2, 2, 10));
  CHECK_THAT(kindling_in(folder, {"predict", "run", "new"}).out,
             has("file,prediction,") && has("\nb.png,dark,") && has("\nlight/a.png,light,"));
  CHECK_THAT(kindling_in(folder, {"predict", "run", "new/b.png"}).out, has("\nb.png,dark,"));
  CHECK(nlohmann::json::parse(kindling_in(folder, {"eval", "run", "new"}).out)["accuracy"] == 1);
  CHECK_THAT(kindling_in(folder, {"eval", "run", "new/b.png"}).err, has("a folder per class"));
  CHECK(kindling_in(folder, {"check", "c.json", "--set", R"(data.validation={"path": "new"})"}).status == 0);
  folder.write("new/grey/c.png", plain_png(2, 2, 128));
  CHECK_THAT(kindling_in(folder, {"eval", "run", "new"}).err, has("grey: the training data has no such class"));
}

TEST_CASE("the held-out pictures are a share of each class, and in no other set", "[trainer]") {
  const TemporaryFolder folder;
  for (int i = 0; i < 40; ++i) folder.write(c10::str("all/", i < 30 ? "a/" : "b/", i, ".png"), plain_png(1, 1, i));
  kd::trainer::DataFactory read;
  kd::trainer::detail::read_root(
      kd::trainer::detail::Document(folder.write("c.json", R"({"path": "all", "channels": 1, "test": 0.1})")),
      [&](kd::trainer::Section& section) { read = kd::trainer::Registry().data.read("image_folder", section); });
  const kd::trainer::Data data = read({.seed = GENERATE(0U, 1U, 2U)});
  std::vector<at::Tensor> pixels;
  const auto counts = [&](const kd::trainer::Table& table) {
    pixels.push_back(table.rows["input"].values.flatten());
    return numbers_in(table.rows["target"].values.bincount());
  };
  CHECK(counts(data.train) == Numbers{21, 7});
  CHECK(counts(*data.validation.table) == Numbers{6, 2});
  CHECK(counts(*data.test.table) == Numbers{3, 1});
  CHECK(std::get<0>(at::cat(pixels).sort()).equal(at::arange(40, at::kByte)));
}

TEST_CASE("a folder's splits are held out, unless the config says otherwise", "[trainer]") {
  const TemporaryFolder folder;
  for (const auto& [split, count] : {std::pair{"train", 10}, {"val", 3}, {"test", 1}}) {
    for (int i = 0; i < 2 * count; ++i)
      folder.write(c10::str("all/", split, i < count ? "/a/" : "/b/", i, ".png"), plain_png(1, 1, i));
  }
  const auto rows = [&](const std::string& keys) {
    std::filesystem::remove_all(folder / "run");
    folder.write(
        "c.json",
        R"({"model": "mlp", "train": {"epochs": 1}, "data": {"type": "image_folder", "path": "all")" + keys + "}}");
    REQUIRE(kindling_in(folder, {"train", "c.json", "--out", "run"}).status == 0);
    CHECK(kindling_in(folder, {"train", "run/config.json", "--resume", "--set", "train.epochs=2"}).status == 0);
    const auto counts = read_json(folder / "run/summary.json")["rows"];
    return Ints{counts.value("train", 0), counts.value("val", 0), counts.value("test", 0)};
  };
  CHECK(rows("") == Ints{20, 6, 2});
  CHECK(rows(R"(, "validation": 0.2, "test": 0)") == Ints{16, 4, 0});
  CHECK(rows(R"(, "validation": {"path": "all/test"}, "test": 0)") == Ints{20, 2, 0});
  std::filesystem::remove_all(folder / "all/val");
  CHECK(rows("") == Ints{16, 4, 2});
}

// predictions.csv has what release 0.2.0 made of the folder "pictures", whose files have 16 bits.
TEST_CASE("a run of release 0.2.0 keeps 8 bits, and train and test as its classes", "[trainer]") {
  const TemporaryFolder folder;
  std::filesystem::copy(KINDLING_FIXTURES "/release_0_2_0/pictures", folder.path,
                        std::filesystem::copy_options::recursive);
  check_stored_run(folder, "pictures");
}

}  // namespace test
