#include <ATen/ops/empty.h>

#include "support/command.hpp"
#include "support/files.hpp"

namespace test {
namespace {

// Few noisy rows, which a wide network learns by heart.
void write_noisy_rows(const TemporaryFolder& folder, bool has_classes) {
  const at::Tensor noise = at::empty({60, 9}).normal_(0, 1, seeded(0));
  folder.write("a.csv", csv_of("a,b,c,d,e,f,g,h,y", 60, [&](int i) {
                 const Numbers row = numbers_in(noise[i]);
                 std::string line;
                 for (size_t column = 0; column < 8; ++column) line += c10::str(row[column], ',');
                 return line +
                        (has_classes ? (row[0] + 2 * row[8] > 0 ? "up" : "down") : c10::str(row[0] + 2 * row[8]));
               }));
  folder.write("c.json", table_config);
}

}  // namespace

TEST_CASE("the best epoch is exported by default", "[trainer]") {
  const bool has_classes = GENERATE(false, true);
  const char* rule = has_classes ? "val/brier" : "val/loss";
  const TemporaryFolder folder;
  write_noisy_rows(folder, has_classes);
  REQUIRE(run_config(folder, "train", {"model.hidden=[64]", "train.epochs=25", "optimizer.lr=0.02"}).status == 0);
  const auto log = read_json_lines(folder / "run/metrics.jsonl");
  const auto best =
      *std::ranges::min_element(log, {}, [&](const nlohmann::json& row) { return row[rule].get<double>(); });
  REQUIRE(best["epoch"] < 25);
  CHECK(read_json(folder / "run/summary.json")["selected_epoch"] == best["epoch"]);
  CHECK(nlohmann::json::parse(kindling_in(folder, {"eval", "run"}).out)["loss"].get<double>() ==
        Approx(best["val/loss"].get<double>()));
}

TEST_CASE("more epochs are refused once the schedule has ended", "[trainer]") {
  const TemporaryFolder folder;
  write_noisy_rows(folder, /*has_classes=*/false);
  REQUIRE(run_config(folder, "train", {"schedule=cosine"}).status == 0);
  const std::string summary = read_file(folder / "run/summary.json");
  const Result refused = run_config(folder, "resume", {"train.epochs=6"});
  CHECK(refused.status == 2);
  CHECK_THAT(refused.err, has("has ended") && has("model.weights to run/model.safetensors"));
  CHECK(read_file(folder / "run/summary.json") == summary);
  CHECK(run_config(folder, "resume").status == 0);
}

TEST_CASE("more epochs after early stopping need more patience", "[trainer]") {
  const TemporaryFolder folder;
  write_noisy_rows(folder, /*has_classes=*/false);
  REQUIRE(run_config(folder, "train", {"optimizer.lr=0", R"(handlers=[{"type": "early_stopping", "patience": 1}])"})
              .status == 0);
  CHECK_THAT(run_config(folder, "resume", {"train.epochs=6"}).err, has("has stopped early") && has("patience"));
  REQUIRE(run_config(folder, "resume", {"train.epochs=6", R"(handlers=[{"type": "early_stopping", "patience": 3}])"})
              .status == 0);
  CHECK(read_json(folder / "run/summary.json")["epochs"] == 4);
}

TEST_CASE("pictures are not moved away from the targets of their pixels", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("x.npy", npy_file(at::empty({128, 1, 4, 4}).normal_(0, 1, seeded(0))));
  folder.write("c.json", R"({"data": {"type": "npy", "input": "x.npy", "target": "x.npy"}, "model": "mlp"})");
  // The model can copy its input only if the target is mirrored whenever the input is.
  REQUIRE(run_config(folder, "train",
                     {"data.augment.flip=true", "model.hidden=[]", "optimizer.lr=0.05", "train.epochs=40",
                      R"(handlers=[{"type": "checkpoint", "enabled": false}])"})
              .status == 0);
  CHECK(read_json(folder / "run/summary.json")["metrics"]["train/loss"] < 0.01);

  folder.write("last.npy", npy_file(at::zeros({128, 4, 4, 2})));
  CHECK_THAT(run_config(folder, "check", {"data.augment.flip=true", "data.target=last.npy"}).err,
             has("error: ") && has("a target for each pixel"));
}

TEST_CASE("on a resume, a key that is left out has the stored value", "[trainer]") {
  const TemporaryFolder folder;
  write_noisy_rows(folder, /*has_classes=*/false);
  REQUIRE(run_config(folder, "train", {"seed=7", "optimizer=sgd", "data.split=random", "train.select=last"}).status ==
          0);
  const Result resumed = run_config(folder, "resume", {"train.epochs=4", "data.split=auto"});
  INFO(resumed.err);
  REQUIRE(resumed.status == 0);
  const auto config = read_json(folder / "run/config.json");
  CHECK(config["seed"] == 7);
  CHECK(config["optimizer"]["type"] == "sgd");
  CHECK(config["data"]["split"] == "random");
  CHECK(config["train"]["select"] == "last");
  CHECK(run_config(folder, "resume", {"train.epochs=4", "seed=0"}).status == 2);
}

TEST_CASE("a run resumes from its own copy of a model whose file is gone", "[trainer]") {
  const TemporaryFolder folder;
  std::filesystem::copy(KINDLING_FIXTURES "/release_0_1_0/torchscript", folder.path,
                        std::filesystem::copy_options::recursive);
  const Result resumed = kindling_in(
      folder, {"train", "run/config.json", "--resume", "--set", "train.epochs=3", "--set", "model.path=gone.pt"});
  CHECK_THAT(resumed.err, has("resuming   after iteration"));
  CHECK(resumed.status == 0);
}

TEST_CASE("eval and predict take the run's encoding, or another", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("a.csv", csv_of("town,y", 40, [](int i) { return i % 2 == 0 ? "K\xf6ln,a" : "Z\xfcrich,b"; }));
  folder.write("new.csv", "town,y\nKöln,a\nZürich,b\n");
  folder.write("c.json", table_config);
  CHECK_THAT(kindling_in(folder, {"check", folder.write("d.json", "{\n// caf\xe9\n}")}).err,
             has("d.json:2: this line is not UTF-8"));
  CHECK_THAT(run_config(folder, "train").err, has("a.csv: line 2 is not valid UTF-8") && has("windows-1252"));
  REQUIRE(run_config(folder, "train", {"data.encoding=windows-1252", "optimizer.lr=0.1"}).status == 0);
  CHECK(kindling_in(folder, {"predict", "run", "a.csv"}).err.empty());
  const Result told = kindling_in(folder, {"eval", "run", "new.csv", "--encoding", "utf-8"});
  CHECK(told.err.empty());
  CHECK(nlohmann::json::parse(told.out)["accuracy"] == 1);
  CHECK(kindling_in(folder, {"predict", "run", "new.csv", "--encoding", "utf-8"}).err.empty());

  folder.write("a.csv", csv_of("town,y", 40, [](int i) { return i % 2 == 0 ? "Köln,a" : "Zürich,b"; }));
  CHECK(kindling_in(folder, {"eval", "run", "--encoding", "utf-8"}).status == 0);
  CHECK(run_config(folder, "resume", {"data.encoding=utf-8"}).status == 0);
}

TEST_CASE("held-out rows that have a twin in training are counted", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("a.csv", csv_of("x,y", 100, [](int i) { return c10::str(i, ',', i % 2); }));
  folder.write("b.csv", csv_of("x,y", 40, [](int i) { return c10::str(70 + i, ',', i % 2); }));
  folder.write("c.json", table_config);
  CHECK_THAT(run_config(folder, "check", {"data.validation.path=b.csv"}).err,
             has("30 of the 40 held-out rows have a twin in training") && has("\"split\": \"group\""));
  const Result apart = run_config(folder, "check");
  CHECK_THAT(apart.err + apart.out, !has("twin"));
}

TEST_CASE("eval notices a change in any part of the data", "[trainer]") {
  const TemporaryFolder folder;
  write_noisy_rows(folder, /*has_classes=*/false);
  const auto tested = folder.write("b.csv", read_file(folder / "a.csv"));
  REQUIRE(run_config(folder, "train", {"data.test={\"path\": \"b.csv\"}"}).status == 0);
  REQUIRE(kindling_in(folder, {"eval", "run"}).status == 0);
  std::ofstream(tested, std::ios::app) << "1,1,1,1,1,1,1,1,1\n";
  CHECK_THAT(kindling_in(folder, {"eval", "run"}).err, has("the data has changed"));
}

TEST_CASE("the report has no cell of the data unless it is asked to", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("a.csv", csv_of("name,x,y", 50, [](int i) { return c10::str("patient", i, ',', i % 7, ',', i); }));
  folder.write("c.json", table_config);
  REQUIRE(run_config(folder, "train", {"data.id=name"}).status == 0);
  CHECK_THAT(read_file(folder / "run/report.html"), has("The worst rows") && has(">line ") && !has("patient"));
  REQUIRE(run_config(folder, "resume", {R"(handlers=[{"type": "report", "cells": true}])"}).status == 0);
  CHECK_THAT(read_file(folder / "run/report.html"), has("patient"));
}

}  // namespace test
