#include "support/command.hpp"
#include "support/files.hpp"

namespace test {
namespace {

// Bad input ends in status 2 and one line, and leaves no file behind.
void check_refused(const TemporaryFolder& folder, const Strings& arguments, const Strings& parts) {
  const Strings before = folder.list();
  const Result result = kindling_in(folder, arguments);
  CAPTURE(arguments, result.err);
  CHECK(result.status == 2);
  CHECK(result.out.empty());
  CHECK(std::ranges::count(result.err, '\n') == 1);
  for (const std::string& part : parts) CHECK_THAT(result.err, has(part));
  CHECK(folder.list() == before);
}

}  // namespace

TEST_CASE("a fault in the config is named with its file, line and key", "[trainer]") {
  const auto [third_line, parts] = GENERATE(table<std::string, Strings>({
      {R"("train": {"epoch": 3})", {"c.json:3: train.epoch: unknown key", "did you mean \"epochs\"?"}},
      {R"("optimizer": {"type": "adam", "learning_rate": 1})", {"c.json:3: optimizer.learning_rate", "\"lr\"?"}},
      {R"("optimizer": {"tpye": "adam"})", {"optimizer.tpye", "\"type\"?"}},
      {R"("optimizer": "adma")", {"c.json:3: optimizer: unknown type", "\"adam\"?"}},
      {R"("train": {"epochs": "3"})", {"c.json:3: train.epochs: expected a whole number, but got the text \"3\""}},
      {R"("train": {"epochs": 2.5})", {"expected a whole number"}},
      {R"("train": {"batch_size": 0})", {"train.batch_size", "at least 1"}},
      {R"("optimizer": {"type": "adam", "betas": [0.9, 1]})", {"optimizer.betas.1", "below 1"}},
      {R"("optimizer": {"type": "sgd", "nesterov": true})", {"c.json:3: optimizer", "momentum"}},
      {R"("schedule": "step")", {"c.json:3: schedule", "\"period\" is missing"}},
      {R"("schedule": {"type": "plateau", "metric": "val/f1"})", {"no metric \"val/f1\"", "val/r2"}},
      {R"("metrics": ["mae", "accuracy"])", {"c.json:3: metrics.1", "cross_entropy"}},
      {R"("metrics": ["mae", "mae"])", {"two metrics are named"}},
      {R"("model": "cnn")", {"c.json:3: model: this key is repeated", "line 2"}},
      {R"("device": "cuda:99")", {"c.json:3: device", "cuda:99", "are: cpu"}},
      {R"("precision": "bfloat16", "train": {"step": "fused"})", {"c.json:3: train.step", "float32"}},
      {R"("seed": 1,)", {"c.json:4: this is not valid JSON", "comma"}},
      {R"("seed" 1)", {"c.json:3: this is not valid JSON", "':'"}},
      {R"('seed': 1)", {"c.json:3", "double quotes"}},
      {R"("seed": )" + std::string(100, '['), {"more than 32 levels"}},
      {std::string(1'000'000, ' '), {"longer than the limit"}},
  }));
  const TemporaryFolder folder;
  folder.write("c.json", "{\"data\": \"synthetic\",\n\"model\": \"mlp\",\n" + third_line + "\n}");
  check_refused(folder, {"train", "c.json"}, parts);
}

TEST_CASE("a fault in the data is named with its file and row", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", R"({"data": {"type": "npy", "input": "x.npy", "target": "y.npy"}, "model": "mlp"})");
  const std::string inputs = npy_file(at::zeros({4, 2}));
  folder.write("x.npy", inputs);
  folder.write("y.npy", npy_file(labels({0, 1, 2, 1})));
  const auto with = [&](const std::string& key, const std::string& bytes, const Strings& parts) {
    folder.write("bad.npy", bytes);
    check_refused(folder, {"train", "c.json", "--set", "data." + key + "=bad.npy"}, parts);
  };
  check_refused(folder, {"train", "c.json", "--set", "data.input=none.npy"}, {"none.npy", "No such file"});
  with("input", inputs.substr(0, inputs.size() - 1), {"bad.npy", "truncated"});
  with("input", npy_file(at::zeros({3, 2})), {"bad.npy has 3 rows", "y.npy has 4"});
  with("input", npy_file(floats({0, 0, 0, 0, 0, NAN, 0, 0}).view({4, 2})), {"bad.npy", "row 2", "nan"});
  with("target", npy_file(labels({0, 1, -1, 1})), {"bad.npy", "row 2", "is -1", "out of range"});
  with("target", npy_file(labels({0, 255, 2, 1})), {"bad.npy", "row 1", "is 255", "data.classes"});
  check_refused(folder, {"train", "c.json", "--set", "data.classes=2"}, {"y.npy", "row 2", "classes are 0 to 1"});
  check_refused(folder, {"train", "c.json", "--set", "loss=bce"}, {"y.npy", "row 2", "0 and 1"});
  check_refused(folder, {"train", "c.json", "--set", "model=cnn"}, {"--set model", "needs images"});
  folder.write("bad.npy", npy_file(labels({0, 0, 0, 3})));
  check_refused(folder, {"check", "c.json", "--set", R"(data.validation={"input": "x.npy", "target": "bad.npy"})"},
                {"bad.npy", "row 3", "classes are 0 to 2"});
  check_refused(folder, {"train", "c.json", "--set", "model.weights=x.npy"}, {"--set model.weights", "x.npy"});
}

TEST_CASE("a fault on the command line is named", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", R"({"data": "synthetic", "model": "mlp"})");
  folder.write("half.json", R"({"data": "synthetic"})");
  check_refused(folder, {"trian"}, {"did you mean \"train\"?"});
  check_refused(folder, {"train"}, {"needs a config file"});
  check_refused(folder, {"train", "none.json"}, {"none.json", "No such file"});
  check_refused(folder, {"train", "half.json"}, {"half.json", "\"model\" is missing"});
  check_refused(folder, {"train", "c.json", "--outt", "x"}, {"\"--out\"?"});
  check_refused(folder, {"train", "c.json", "--set", "seed"}, {"KEY=VALUE"});
  check_refused(folder, {"train", "c.json", "--set", "trian.epochs=1"}, {"--set trian", "\"train\"?"});
  check_refused(folder, {"train", "c.json", "--out", "half.json"}, {"is a file"});
}

}  // namespace test
