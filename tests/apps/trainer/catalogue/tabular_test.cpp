#include <kindling/models/tabular.hpp>

#include <regex>

#include "support/command.hpp"

namespace test {
namespace {

constexpr const char* tabular_config = R"({"device": "cpu", "threads": 1,
  "data": {"type": "csv", "path": "a.csv", "target": "y", "id": "key"},
  "model": {"type": "tabular", "members": 2, "hidden": [16]}})";

// y is 10 for a ticked box, plus 3 for red. Row i is on line i + 2.
std::string boxes(int rows, const std::string& colour = "colour") {
  return csv_of("key,noise,box," + colour + ",y", rows, [](int i) {
    return c10::str('k', i, ',', i * 37 % 101, ',', i % 2 == 0 ? "1" : "", ',', i % 3 == 0 ? "red" : "blue", ',',
                    (i % 2 == 0 ? 10 : 0) + (i % 3 == 0 ? 3 : 0));
  });
}

}  // namespace

TEST_CASE("each member of an ensemble is trained on its own loss", "[models]") {
  const kd::Model model = kd::tabular({.category_rows = {{}, {0, 4, 4}}, .hidden = {}, .members = 2});
  // The weights start at 0, so the members predict their biases. Those are stored divided by 5 and by the members'
  // paces, 0.4 and 2.5: that is 1 and -3.
  model.parameters()["layer0.bias"].detach().copy_(floats({0.5, -0.24}).view({2, 1, 1}));
  const kd::Batch batch{{"input", floats({0.5, 2}).view({1, 2})}, {"target", floats({1})}};
  kd::Sgd optimizer(model.parameters(), {.lr = 0});
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse));
  trainer.run(std::vector{batch});
  CHECK(trainer.output()["prediction"].item<double>() == Approx(-1));
  CHECK(trainer.output()["loss"].item<double>() == Approx((0 + 16) / 2.0));

  kd::Engine evaluator(kd::evaluation_step(model, kd::loss::mse));
  evaluator.run(std::vector{batch});
  CHECK(evaluator.output()["loss"].item<double>() == Approx(4));
  CHECK_THROWS_WITH(model(at::zeros({1, 3})), has("takes 2 values"));
}

TEST_CASE("an inexact replay of stacked products follows the eager step", "[replay]") {
  const auto trained = [](kd::StepPath path) {
    at::manual_seed(0);
    const kd::Model model = kd::tabular({.category_rows = {{}, {}, {}}, .outputs = 3, .hidden = {32, 7}, .members = 3});
    kd::Sgd optimizer(model.parameters(), {.lr = 1e-5});
    kd::Engine trainer(
        kd::supervised_step(model, optimizer, kd::loss::cross_entropy, {.path = path, .exact_replay = false}));
    trainer.run(kd::Loader(kd::synthetic({.rows = 330, .classes = 3}), {.batch_size = 33}), {.epochs = 2});
    return model.parameters();
  };
  const kd::NamedTensors eager = trained(kd::StepPath::eager);
  CHECK(eager["layer2.weight"].abs().max().item<double>() > 1e-4);
  for (const auto& [name, tensor] : trained(kd::StepPath::graph)) CHECK(tensor.allclose(eager[name], 1e-4, 1e-7));
}

TEST_CASE("tabular learns from ticks and categories with its own defaults, is fused, and is refitted", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("a.csv", boxes(300));
  folder.write("c.json", tabular_config);
  const Result result = kindling_in(folder, {"train", "c.json", "--out", "run", "--check-sync"});
  INFO(result.err);
  REQUIRE(result.status == 0);
  const auto summary = nlohmann::json::parse(result.out);
  CHECK(summary["metrics"]["val/r2"] > 0.99);
  CHECK(summary["syncs"]["unexpected"] == 0);
  CHECK(summary["step"] == "fused");
  CHECK(summary["refit"]["rows"] == 300);
  const auto config = read_json(folder / "run/config.json");
  CHECK(config["optimizer"]["type"] == "adamw");
  CHECK(config["train"]["select"] == "val/loss");

  folder.write("new.csv", "key,colour,box,noise\na,red,1,5\n");
  const std::string predicted = kindling_in(folder, {"predict", "run", "new.csv"}).out;
  CHECK(std::stod(predicted.substr(predicted.find("a,") + 2)) == Approx(13).margin(1));
}

TEST_CASE("each of tabular's defaults gives way to the config", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("a.csv", boxes(100));
  folder.write("c.json", tabular_config);
  const auto resolved = [&](Strings settings) {
    std::filesystem::remove_all(folder / "run");
    settings.emplace_back("train.epochs=1");
    const Result result = run_config(folder, "train", settings);
    INFO(result.err);
    REQUIRE(result.status == 0);
    return read_json(folder / "run/config.json");
  };
  auto config = resolved({"optimizer.lr=0.5e-3", "schedule.rise=0.5", "train.select=last"});
  CHECK(config["optimizer"]["lr"] == 0.5e-3);
  CHECK(config["optimizer"]["betas"][1] == 0.99);
  CHECK(config["schedule"]["rise"] == 0.5);
  CHECK(config["train"]["epochs"] == 1);
  CHECK(config["train"]["select"] == "last");

  config = resolved({"optimizer=adam", "schedule=null", "data.validation=0", "data.inputs=basic"});
  CHECK(config["optimizer"]["betas"][1] == 0.999);
  CHECK(config["schedule"].is_null());
  CHECK(config["train"]["select"] == "last");

  CHECK(resolved({"data.features=colour"})["optimizer"]["groups"].size() == 1);

  config = resolved({"data.target=colour", R"(metrics=["f1"])"});
  CHECK(config["train"]["select"] == "val/brier");
  CHECK(config["metrics"].size() == 2);
  CHECK(resolved({"data.target=colour", "classes.weights=balanced"})["train"]["select"] == "val/loss");
}

TEST_CASE("tabular resumes bit for bit, alone and on ranks", "[ranks]") {
  const std::string ranks = GENERATE("1", "2");
  const TemporaryFolder folder;
  folder.write("a.csv", boxes(300));
  folder.write("c.json", tabular_config);
  const auto train = [&](const std::string& out) {
    const Result result =
        kindling_in(folder, {"train", "c.json", "--out", out, "--resume", "--nproc", ranks, "--set", "train.epochs=4",
                             "--set", "train.refit=false", "--set",
                             R"(handlers=[{"type": "checkpoint", "every": 5, "keep": 99, "min_seconds": 0}])"});
    INFO(result.err);
    REQUIRE(result.status == 0);
    return result.err;
  };
  train("whole");
  std::filesystem::copy(folder / "whole", folder / "cut", std::filesystem::copy_options::recursive);
  const auto checkpoints = kd::checkpoints_in(folder / "cut/checkpoints");
  for (size_t i = 3; i < checkpoints.size(); ++i) std::filesystem::remove(checkpoints[i]);
  for (const char* name : {"summary.json", "model.safetensors"}) std::filesystem::remove(folder / "cut" / name);
  CHECK_THAT(train("cut"), has("resuming   after iteration 10"));
  CHECK(read_file(folder / "cut/model.safetensors") == read_file(folder / "whole/model.safetensors"));
}

TEST_CASE("a refit stops short of the epochs in which the first fit has overfitted", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("a.csv", csv_of("key,a,b,c,y", 300, [](int i) {  // The target is noise.
                 return c10::str(i, ',', i * 37 % 101, ',', i * i % 89, ',', i * 53 % 97, ',', i * i * i % 211 % 2);
               }));
  folder.write("c.json", tabular_config);
  const Result result = run_config(folder, "train", {"model.hidden=[64]", "model.dropout=0", "train.epochs=100"});
  REQUIRE(result.status == 0);
  const auto summary = nlohmann::json::parse(result.out);
  const int selected = summary["selected_epoch"];
  Numbers losses;
  std::istringstream lines(read_file(folder / "run/metrics.jsonl"));
  for (std::string line; std::getline(lines, line);) {
    if (const auto row = nlohmann::json::parse(line); row.contains("val/loss")) losses.push_back(row["val/loss"]);
  }
  while (losses.back() > 1.1 * losses[selected - 1]) losses.pop_back();
  REQUIRE(static_cast<double>(losses.size()) < std::sqrt(100 * selected) - 1);
  CHECK(summary["refit"]["epochs"] == losses.size());
}

constexpr const char* report_with_cells = R"(handlers=[{"type": "report", "cells": true}])";

TEST_CASE("a table's report has a baseline, the columns by importance, and the worst rows as they were written",
          "[trainer]") {
  const TemporaryFolder folder;
  folder.write("a.csv", boxes(300, "<b>colour"));
  folder.write("b.csv",
               "key,noise,box,<b>colour,y\nfine,1,1,red,13\nlost,1,1,red,\n\n<i>odd,2,,blue,26.5\nlow,3,,blue,0\n");
  folder.write("c.json", tabular_config);
  REQUIRE(run_config(folder, "train", {"data.validation.path=b.csv", "train.select=last", report_with_cells}).status ==
          0);
  const std::string page = read_file(folder / "run/report.html");
  // The training mean is 6, which is off by 7, 20.5 and 6.
  CHECK(std::regex_search(page, std::regex("<th>MAE</th><td>[0-9.]+</td><td>11.17</td>")));
  CHECK_THAT(page, has("Predicted against true values") && !has("<b>") && !has("<i>"));
  CHECK(std::regex_search(page,
                          std::regex("</tr>\n<tr><th>line 5</th><td>[^<]*</td><td>26.5</td><td>&lt;i&gt;odd</td>")));
  CHECK(page.find("<th>line 5<") < std::min(page.find("<th>line 2<"), page.find("<th>line 6<")));

  std::filesystem::remove_all(folder / "run");
  REQUIRE(run_config(folder, "train").status == 0);
  const std::string split = read_file(folder / "run/report.html");
  CHECK(split.find("<th>box<") < split.find("<th>&lt;b&gt;colour<"));
  CHECK(split.find("<th>&lt;b&gt;colour<") < split.find("<th>noise<"));
}

TEST_CASE("the report of a wide table says how few rows it has looked at, or what it has left out", "[trainer]") {
  const TemporaryFolder folder;
  const auto page_with = [&](int columns) {
    std::string header = "key,y";
    for (int column = 0; column < columns; ++column) header += c10::str(",x", column);
    folder.write("a.csv", csv_of(header, 250, [&](int i) {
                   std::string row = c10::str('k', i, ',', i % 13);
                   for (int column = 0; column < columns; ++column) row += c10::str(',', (i + 1) * (column + 3) % 97);
                   return row;
                 }));
    folder.write("c.json", table_config);
    std::filesystem::remove_all(folder / "run");
    REQUIRE(run_config(folder, "train", {"data.id=key", "data.validation=0.5", "model.hidden=[]", "train.epochs=1"})
                .status == 0);
    return read_file(folder / "run/report.html");
  };
  // It makes at most 100,000 predictions for all columns together.
  CHECK_THAT(page_with(1000), has("shuffled among 100 rows"));
  CHECK_THAT(page_with(2600), has("With so many columns, it would take too long"));
}

TEST_CASE("the worst row of a split is found in the training file", "[trainer]") {
  const TemporaryFolder folder;
  const auto row = [](int i) {
    return c10::str('k', i, ',', i, ',', i % 5, ',', i == 3 ? "" : (i == 95 ? "999" : c10::str(i % 5)));
  };
  folder.write("a.csv", csv_of("key,time,x,y", 100, row));
  folder.write("c.json", table_config);
  REQUIRE(run_config(folder, "train", {"data.id=key", "data.split=time", "data.split_column=time", report_with_cells})
              .status == 0);
  CHECK(std::regex_search(read_file(folder / "run/report.html"),
                          std::regex("<th>x</th></tr>\n<tr><th>line 97</th><td>[^<]*</td><td>999</td><td>k95</td>")));
}

TEST_CASE("a column that gives the target away is named before training, and in the report", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("a.csv", csv_of("key,x,alive,y", 200,
                               [](int i) { return c10::str(i, ',', i % 7, i % 2 == 0 ? ",no,0" : ",yes,1"); }));
  folder.write("c.json", tabular_config);
  CHECK_THAT(run_config(folder, "check").err, has("warning: the column \"alive\" gives the target \"y\" away"));
  REQUIRE(run_config(folder, "train", {"train.epochs=2"}).status == 0);
  CHECK_THAT(read_file(folder / "run/report.html"), has("&quot;alive&quot; gives the target") && has("Calibration"));
}

}  // namespace test
