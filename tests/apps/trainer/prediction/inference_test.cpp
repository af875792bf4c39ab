#include <cmath>
#include <future>

#include <kindling/apps/trainer/predictor.hpp>

#include "support/command.hpp"
#include "support/files.hpp"

namespace test {
namespace {

using Cells = std::vector<Strings>;

Cells cells_of(const std::string& text) {
  Cells rows;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream cells(line);
    rows.emplace_back();
    for (std::string cell; std::getline(cells, cell, ',');) rows.back().push_back(cell);
  }
  return rows;
}

// The price is in the thousands and the weight in thousandths. One row in twelve is "=rare", mostly those with a high
// x.
std::string shop_table(int64_t rows, uint64_t seed) {
  const Numbers noise = numbers_in(at::randn({2 * rows}, seeded(seed)));
  std::string text = "code,x,colour,price,weight,kind\n";
  for (int64_t i = 0; i < rows; ++i) {
    const double x = noise[2 * i];
    text += c10::str("00", i, ',', x, ',', i % 2 == 0 ? "red" : "blue", ',', 5000 + 1000 * x + (i % 2) * 500, ',',
                     x / 1000, ',', x + noise[2 * i + 1] / 2 > 1.55 ? "=rare" : "usual", '\n');
  }
  return text;
}

struct ShopRun {
  explicit ShopRun(const Strings& settings) {
    folder.write("train.csv", shop_table(600, 1));
    folder.write("val.csv", shop_table(200, 2));
    folder.write("c.json", R"({"data": {"type": "csv", "path": "train.csv", "id": "code", "features": ["x", "colour"],
      "validation": {"path": "val.csv"}}, "model": {"type": "mlp", "hidden": [8]}, "optimizer": {"lr": 0.02},
      "train": {"epochs": 8, "batch_size": 32}})");
    Strings arguments{"train", "c.json", "--out", "run"};
    for (const std::string& setting : settings) arguments.insert(arguments.end(), {"--set", setting});
    trained = kindling_in(folder, arguments);
    INFO(trained.err);
    REQUIRE(trained.status == 0);
    metrics = read_json(folder / "run/summary.json")["metrics"];
  }

  [[nodiscard]] std::string output(const Strings& arguments) const {
    const Result result = kindling_in(folder, arguments);
    INFO(result.err);
    REQUIRE(result.status == 0);
    return result.out;
  }

  TemporaryFolder folder;
  Result trained{};
  nlohmann::json metrics;
  Cells truth = cells_of(shop_table(200, 2));
};

}  // namespace

TEST_CASE("predictions and metrics are in each target's own units, and eval repeats what training reported",
          "[trainer]") {
  const ShopRun run({R"(data.target=["price", "weight"])"});
  const auto own = nlohmann::json::parse(run.output({"eval", "run"}));
  std::filesystem::remove(run.folder / "train.csv");
  std::filesystem::rename(run.folder / "run", run.folder / "moved");
  const auto given = nlohmann::json::parse(run.output({"eval", "moved", "val.csv"}));
  for (const char* name : {"loss", "mae", "r2", "mae/price", "rmse/weight"}) {
    CHECK(own[name].get<double>() == Approx(run.metrics[c10::str("val/", name)].get<double>()));
    CHECK(given[name].get<double>() == Approx(run.metrics[c10::str("val/", name)].get<double>()));
  }

  const Cells rows = cells_of(run.output({"predict", "moved", "val.csv"}));
  REQUIRE(rows.size() == 201);
  CHECK(rows[0] == Strings{"code", "prediction_price", "prediction_weight"});
  Numbers errors{0, 0};
  for (size_t i = 1; i < rows.size(); ++i) {
    CHECK(rows[i][0] == run.truth[i][0]);
    for (const int target : {0, 1})
      errors[target] += std::abs(std::stod(rows[i][1 + target]) - std::stod(run.truth[i][3 + target])) / 200;
  }
  CHECK(errors[0] < 200);
  CHECK(errors[0] == Approx(run.metrics["val/mae/price"].get<double>()).epsilon(1e-4));
  CHECK(errors[1] == Approx(run.metrics["val/mae/weight"].get<double>()).epsilon(1e-4));
}

TEST_CASE("a classifier's threshold holds for its positive class, in predictions and in metrics", "[trainer]") {
  const std::string loss = GENERATE("cross_entropy", "bce");
  const ShopRun run({"data.target=kind", "loss=" + loss, "classes.positive==rare", "classes.threshold=0.2"});
  CHECK_THAT(run.trained.err, has("imbalanced") && has("\"=rare\""));
  CHECK(run.output({"predict", "run", "val.csv", "--out", "out/p.csv"}).empty());
  const Cells rows = cells_of(read_file(run.folder / "out/p.csv"));
  CHECK(rows.at(0) == Strings{"code", "prediction", "probability_=rare", "probability_usual"});
  double right = 0;
  int near_threshold = 0;
  for (size_t i = 1; i < rows.size(); ++i) {
    const double rare = std::stod(rows[i][2]);
    CHECK(rows[i][1] == (rare > 0.2 ? "'=rare" : "usual"));
    CHECK(rare + std::stod(rows[i][3]) == Approx(1));
    right += rows[i][1].ends_with(run.truth[i][5]) ? 1 : 0;
    near_threshold += rare > 0.2 && rare < 0.5 ? 1 : 0;
  }
  CHECK(near_threshold > 0);
  CHECK(right / 200 == Approx(run.metrics["val/accuracy"].get<double>()));
}

TEST_CASE("balanced weights make each class half of the loss", "[trainer]") {
  const std::string loss = GENERATE("cross_entropy", "bce");
  const ShopRun run({"data.target=kind", "loss=" + loss, "classes.weights=balanced"});
  CHECK_THAT(run.trained.err, !has("imbalanced"));
  const Cells truth = cells_of(shop_table(600, 1));
  const Cells rows = cells_of(run.output({"predict", "run", "train.csv"}));
  Numbers sums{0, 0};
  Numbers counts{0, 0};
  for (size_t i = 1; i < rows.size(); ++i) {
    const int label = truth[i][5] == "usual" ? 1 : 0;
    sums[label] -= std::log(std::stod(rows[i][2 + label]));
    ++counts[label];
  }
  CHECK(nlohmann::json::parse(run.output({"eval", "run", "train.csv"}))["loss"].get<double>() ==
        Approx((sums[0] / counts[0] + sums[1] / counts[1]) / 2).epsilon(1e-4));
  for (const auto& [setting, cause] :
       {std::pair{R"(classes.weights={"usal": 2})", "usual"}, {"classes.positive=7", "no class \"7\""}})
    CHECK_THAT(kindling_in(run.folder, {"check", "run/config.json", "--set", setting}).err, has(cause));
}

TEST_CASE("a program gets the command's predictions, and keeps its own random state", "[trainer]") {
  const ShopRun run({"data.target=price", "model.dropout=0.5"});
  const Cells rows = cells_of(run.output({"predict", "run", "val.csv"}));
  const kd::StateDict generators = kd::save_generators();
  const kd::trainer::Predictor model(run.folder / "run");
  CHECK(identical(kd::save_generators().tensors(), generators.tensors()));
  const auto predict = [&](size_t row) {
    return model.predict_records({{{"colour", run.truth[row][2]}, {"x", std::stod(run.truth[row][1])}}})
        .values.item<double>();
  };
  auto other_thread = std::async(std::launch::async, predict, 2);
  CHECK(predict(1) == Approx(std::stod(rows[1][1])));
  CHECK(other_thread.get() == Approx(std::stod(rows[2][1])));
  CHECK_THROWS_WITH(model.predict(at::ones({1, 9})), has("[9]") && has("[3]"));
}

TEST_CASE("eval takes a checkpoint's weights, and both commands name what is missing", "[trainer]") {
  const ShopRun run({"data.target=price"});
  const std::string earlier = kd::checkpoints_in(run.folder / "run/checkpoints").front().filename();
  CHECK(nlohmann::json::parse(run.output({"eval", "run", "--checkpoint", earlier}))["mae"].get<double>() ==
        Approx(read_json_lines(run.folder / "run/metrics.jsonl").at(6)["val/mae"].get<double>()));

  run.folder.write("narrow.csv", "x\n1\n");
  run.folder.write("kept.csv", "prediction\n1\n");
  run.folder.write("train.csv", shop_table(600, 3));
  for (const auto& [arguments, cause] :
       {std::pair{Strings{"predict", "run", "narrow.csv", "--out", "kept.csv"}, "colour"},
        {{"predict", "run", "val.csv", "--out", "val.csv"}, "would replace the input"},
        {{"predict", "run"}, "INPUT is missing"},
        {{"predict", ".", "val.csv"}, "not a run's folder"},
        {{"eval", "run"}, "the data has changed"}}) {
    const Result result = kindling_in(run.folder, arguments);
    CHECK(result.status == 2);
    CHECK(result.out.empty());
    CHECK_THAT(result.err, has(cause));
  }
  CHECK(read_file(run.folder / "kept.csv") == "prediction\n1\n");
}

TEST_CASE("a recommender gives the mean rating where it knows neither the user nor the item", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("r.csv", "who,what,stars\nann,a,5\nann,b,4\nbob,a,2\nbob,b,1\n");
  folder.write("new.csv", "what,who\nz,eve\na,ann\n");
  folder.write("c.json", R"({"data": {"type": "csv", "path": "r.csv", "user": "who", "item": "what", "target": "stars",
    "validation": 0}, "model": "recommender", "optimizer": {"lr": 0.1}})");
  REQUIRE(kindling_in(folder, {"train", "c.json", "--out", "run"}).status == 0);
  const Cells rows = cells_of(kindling_in(folder, {"predict", "run", "new.csv"}).out);
  CHECK(rows.at(1) == Strings{"eve", "z", "3"});
  CHECK(std::stod(rows.at(2).back()) > 4);
}

TEST_CASE("a metric that cannot be followed or computed says so", "[trainer]") {
  const TemporaryFolder folder;
  std::string table = "x,y\n";
  for (int row = 0; row < 40; ++row) table += c10::str(row, ',', row % 2 == 0 ? 0 : row * 1.7, '\n');
  folder.write("t.csv", table);
  folder.write(
      "c.json",
      R"({"data": {"type": "csv", "path": "t.csv", "target": "y"}, "model": "mlp", "metrics": ["mape", "mean_error"]})");
  CHECK_THAT(kindling_in(folder, {"train", "c.json"}).err, has("\"y\" is 0 in 4 validation rows"));
  CHECK_THAT(run_config(folder, "check", {"metrics.0=mae", "train.select=val/mean_error"}).err,
             has("cannot be followed"));
  folder.write("d.json",
               R"({"data": {"type": "synthetic", "classes": 3}, "model": "mlp", "metrics": ["confusion_matrix"],
    "handlers": [{"type": "early_stopping", "metric": "val/confusion_matrix"}]})");
  CHECK_THAT(kindling_in(folder, {"check", "d.json"}).err, has("handlers.0") && has("cannot be followed"));
}

TEST_CASE("a run on arrays is evaluated and used on arrays", "[trainer]") {
  const TemporaryFolder folder;
  const kd::Dataset data = kd::synthetic({.rows = 300, .classes = 3});
  folder.write("x.npy", npy_file(data["input"].values));
  folder.write("y.npy", npy_file(data["target"].values));
  folder.write("c.json", R"({"data": {"type": "npy", "input": "x.npy", "target": "y.npy",
    "validation": {"input": "x.npy", "target": "y.npy"}}, "model": "mlp", "handlers": ["weight_average"]})");
  REQUIRE(kindling_in(folder, {"train", "c.json", "--out", "run"}).status == 0);
  const double reported = read_json(folder / "run/summary.json")["metrics"]["val/accuracy"];
  const std::string last = kd::checkpoints_in(folder / "run/checkpoints").back();
  CHECK(nlohmann::json::parse(
            kindling_in(folder, {"eval", "run", "x.npy", "--target", "y.npy", "--checkpoint", last}).out)["accuracy"] ==
        reported);
  const Cells rows = cells_of(kindling_in(folder, {"predict", "run", "x.npy"}).out);
  CHECK(rows.at(0) == Strings{"prediction", "probability_0", "probability_1", "probability_2"});
  const Numbers truth = numbers_in(data["target"].values);
  double right = 0;
  for (size_t i = 0; i < truth.size(); ++i) right += std::stod(rows.at(i + 1)[0]) == truth[i] ? 1 : 0;
  CHECK(right / 300 == Approx(reported));
}

}  // namespace test
