// The trainer's scores mean what they say, and what cannot be scored or trained is refused before the first step.
#include "support/command.hpp"
#include "support/files.hpp"

namespace test {
namespace {

// Scores a linear model that has these weights, and no bias.
nlohmann::json scores_of_linear(const TemporaryFolder& folder, const at::Tensor& weight, Strings settings) {
  kd::write_safetensors(folder / "start.safetensors",
                        {{{"0.weight", weight}, {"0.bias", at::zeros({weight.size(0)})}}});
  settings.insert(settings.end(),
                  {"model.hidden=[]", "model.weights=start.safetensors", "optimizer.lr=0", "train.epochs=1"});
  std::filesystem::remove_all(folder / "run");
  const Result trained = run_config(folder, "train", settings);
  INFO(trained.err);
  REQUIRE(trained.status == 0);
  return nlohmann::json::parse(kindling_in(folder, {"eval", "run", "a.csv"}).out);
}

}  // namespace

TEST_CASE("the same probabilities give the same value of every metric under bce and cross_entropy", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", table_config);
  folder.write("a.csv",
               csv_of("x,y", 90, [](int i) { return c10::str(i % 45, i * 37 % 90 < i + 20 ? ",yes" : ",no"); }));
  nlohmann::json metrics{"accuracy",          "confusion_matrix", "cohen_kappa", "matthews",
                         "calibration_error", "perplexity",       "entropy"};
  metrics.push_back({{"type", "top_k_accuracy"}, {"k", 1}});
  for (const std::string type : {"precision", "recall", "f1", "f_beta", "iou", "roc_auc", "average_precision"}) {
    for (const std::string average : {"auto", "macro", "micro", "weighted", "per_class"}) {
      metrics.push_back({{"type", type}, {"average", average}, {"name", type + average}});
      if (type == "roc_auc" || type == "average_precision")
        metrics.push_back({{"type", type}, {"average", average}, {"bins", 8}, {"name", c10::str(type, average, 8)}});
    }
  }
  const std::string listed = "metrics=" + metrics.dump();
  const std::string classes = GENERATE("classes={}", R"(classes={"positive": "no", "threshold": 0.3})");
  const auto one = scores_of_linear(folder, floats({2}).view({1, 1}), {listed, classes, "loss=bce"}).flatten();
  const auto two =
      scores_of_linear(folder, floats({0, 2}).view({2, 1}), {listed, classes, "loss=cross_entropy"}).flatten();
  REQUIRE(one.size() == two.size());
  for (const auto& [name, value] : two.items()) {
    INFO(name);
    CHECK(one.at(name).get<double>() == Approx(value.get<double>()).epsilon(1e-6));
  }
}

TEST_CASE("small targets beside large ones are scored as the file has them", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", table_config);
  folder.write("a.csv", csv_of("x,y", 40, [](int i) { return c10::str(i, i % 2 == 0 ? ",1e-6" : ",2e6"); }));
  // It predicts the mean, 1e6, and so is off by 1e12 times the small targets and half of the large ones.
  const auto scores =
      scores_of_linear(folder, at::zeros({1, 1}),
                       {R"(metrics=["mape"])", R"(train.metrics=["mape"])", R"(data.validation={"path": "a.csv"})"});
  CHECK(scores["mape"].get<double>() == Approx(5e11));
  for (const char* name : {"train/mape", "val/mape"})
    CHECK(read_json(folder / "run/summary.json")["metrics"][name].get<double>() == Approx(5e11));
}

TEST_CASE("a zero target is refused where mape would score it", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", table_config);
  folder.write("a.csv", csv_of("x,y", 40, [](int i) { return c10::str(i, ',', i); }));
  folder.write("b.csv", "x,y\n1,1\n2,2\n");
  const std::string elsewhere = R"(data.validation={"path": "b.csv"})";
  CHECK(run_config(folder, "check", {R"(metrics=["mape"])", elsewhere}).status == 0);
  const auto [key, other] =
      GENERATE_COPY(table<std::string, std::string>({{"metrics", R"(data.validation={"path": "a.csv"})"},
                                                     {"metrics", R"(data.test={"path": "a.csv"})"},
                                                     {"train.metrics", elsewhere}}));
  const Result refused = run_config(folder, "check", {key + R"(=["mape"])", elsewhere, other});
  CHECK(refused.status == 2);
  CHECK_THAT(refused.err, has(key + ".0") && has("\"y\" is 0 in 1 "));
}

TEST_CASE("a model that cannot fit in memory is refused", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", R"({"device": "cpu", "data": {"type": "synthetic", "rows": 100}, "model": "mlp"})");
  const Result refused = run_config(folder, "check", {"model.hidden=[1000000,1000000,1000000,1000000]"});
  CHECK(refused.status == 2);
  CHECK_THAT(refused.err, has("model: the model is too large") && has(" MB"));
}

TEST_CASE("a batch of one sample is refused only where BatchNorm would get one value per channel", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json",
               R"({"device": "cpu", "model": {"type": "resnet", "stem": "standard"}, "train": {"batch_size": 4},
    "data": {"type": "npy", "input": "x.npy", "target": "y.npy", "validation": 0}})");
  folder.write("x.npy", npy_file(at::randn({9, 1, 16, 16}, seeded(0))));
  folder.write("y.npy", npy_file(at::arange(9).remainder(2)));
  const Result refused = run_config(folder, "check");
  CHECK(refused.status == 2);
  CHECK_THAT(refused.err, has("train.batch_size") && has("drop_last"));
  CHECK(run_config(folder, "check", {"train.batch_size=1", "train.drop_last=true"}).status == 2);
  for (const char* way_out :
       {"train.drop_last=true", "train.iterations=2", "model.stem=small", "model.freeze=backbone"})
    CHECK(run_config(folder, "check", {way_out}).status == 0);
}

TEST_CASE("control characters in names do not reach the terminal", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", table_config);
  const std::string name = "z\x1b[2J\a\x7f\u009b";
  folder.write("a.csv",
               csv_of("x" + name + ",y," + name, 40, [&](int i) { return c10::str(name, i % 2, ',', i, ',', -i); }));
  const std::string targets = "data.target=" + nlohmann::json{"y", name}.dump();
  std::string printed;
  for (const Result& result :
       {run_config(folder, "train", {targets, R"(handlers=["table"])"}), kindling_in(folder, {"eval", "run"}),
        run_config(folder, "check", {targets}), run_config(folder, "check", {name + "=1"}),
        kindling_in(folder, {"profile", "c.json", "--set", targets, "--out", name})})
    printed += result.out + result.err;
  CHECK_THAT(printed, has("val/mae/z\\u001b[2J") && !has("\x1b") && !has("\a") && !has("\x7f") && !has("\u009b"));
  CHECK(nlohmann::json::parse(kindling_in(folder, {"eval", "run"}).out).contains("mae/" + name));
}

TEST_CASE("a table's encoding holds for eval and predict, and an unknown one is refused", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", table_config);
  folder.write("a.csv", csv_of("x,y", 40, [](int i) { return c10::str(i, i < 20 ? ",\xe4\xe0" : ",\xed\xe5\xf2"); }));
  const Result trained = run_config(folder, "train", {"data.encoding=windows-1251"});
  REQUIRE(trained.status == 0);
  CHECK_THAT(trained.err, !has("UTF-8"));
  CHECK(kindling_in(folder, {"eval", "run", "a.csv"}).status == 0);
  CHECK_THAT(kindling_in(folder, {"predict", "run", "a.csv"}).out, has("probability_да,probability_нет"));
  CHECK_THAT(run_config(folder, "check", {"data.encoding=klingon"}).err, has("encoding \"klingon\" is unknown"));
  CHECK_THAT(run_config(folder, "check", {"data.encoding=utf-8"}).err, has("a.csv: line 2 is not valid"));
}

}  // namespace test
