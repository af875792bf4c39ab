#include "support/command.hpp"
#include "support/files.hpp"

namespace test {
namespace {

constexpr const char* small_config = R"({
  "data": {"type": "synthetic", "rows": 200},
  "model": {"type": "mlp", "hidden": [8], "dropout": 0.1},
  "train": {"epochs": 2, "batch_size": 32}
})";

}  // namespace

TEST_CASE("the quick start learns its function, and fills its folder", "[trainer]") {
  const TemporaryFolder folder;
  const Result result = kindling_in(folder, {"train", std::filesystem::absolute("configs/quickstart.json")});
  REQUIRE(result.status == 0);
  CHECK_THAT(result.err, has("14,353 parameters") && has("epoch 10/10") && !has("\r"));
  const std::string run = nlohmann::json::parse(result.out)["folder"];
  CHECK(run.starts_with("runs/quickstart-"));

  const auto summary = read_json(folder / run / "summary.json");
  CHECK(summary["status"] == "completed");
  CHECK(summary["metrics"]["val/r2"] > 0.99);
  CHECK(summary["rows"]["train"] == 51230 - 5123);
  CHECK(summary["iterations"] == 10 * 181);
  CHECK(summary["selected_epoch"] == 10);
  CHECK(summary["epoch_seconds"].size() == 10);

  const auto rows = read_json_lines(folder / run / "metrics.jsonl");
  REQUIRE(rows.size() == 10);
  CHECK(rows[2]["event"] == "epoch");
  CHECK(rows[2]["iteration"] == 3 * 181);
  for (const auto& [name, value] : summary["metrics"].items()) CHECK(rows.back()[name] == value);
  CHECK(kd::read_safetensors(folder / run / "model.safetensors").tensors["14.weight"].sizes() == Ints{1, 48});
}

TEST_CASE("a seed gives the same weights twice, also from the run's own config", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", small_config);
  const auto weights = [&](Strings arguments, const std::string& out) {
    arguments.insert(arguments.end(), {"--out", out});
    REQUIRE(kindling_in(folder, arguments).status == 0);
    return read_file(folder / out / "model.safetensors");
  };
  const std::string first = weights({"train", "c.json"}, "a");
  CHECK(weights({"train", "c.json"}, "b") == first);
  CHECK(weights({"train", "a/config.json"}, "c") == first);
  CHECK(read_file(folder / "c/config.json") == read_file(folder / "a/config.json"));
  CHECK(weights({"train", "c.json", "--set", "data.validation={\"rows\": 9}", "--set", "seed=1"}, "d") != first);

  const auto config = read_json(folder / "a/config.json");
  CHECK(config["loss"]["type"] == "mse");
  CHECK(config["optimizer"]["lr"] == 0.001);
  CHECK(config["metrics"].size() == 3);
}

TEST_CASE("with dropout and accumulation, train.step graph gives the weights of eager", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", small_config);
  const auto weights = [&](const std::string& step) {
    REQUIRE(kindling_in(folder, {"train", "c.json", "--out", step, "--set", "train.step=" + step, "--set",
                                 "train.accumulate=3", "--set", "train.batch_size=8", "--set", "device=cpu"})
                .status == 0);
    CHECK(read_json(folder / step / "summary.json")["step"] == step);
    return kd::read_safetensors(folder / step / "model.safetensors").tensors;
  };
  CHECK(identical(weights("graph"), weights("eager")));
}

TEST_CASE("--set takes JSON or bare text, and reaches into short forms and lists", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", R"({"data": "synthetic", "model": "mlp", "optimizer": "sgd", "handlers": ["jsonl"]})");
  REQUIRE(kindling_in(folder, {"train", "c.json", "--out=run", "--set", "optimizer.lr=0.5", "--set",
                               "model.hidden=[4,5]", "--set", "model.activation=tanh", "--set", "handlers.0.every=2",
                               "--set", "train.iterations=4e0"})
              .status == 0);
  const auto config = read_json(folder / "run/config.json");
  CHECK(config["optimizer"]["type"] == "sgd");
  CHECK(config["optimizer"]["lr"] == 0.5);
  CHECK(config["model"]["hidden"] == Ints{4, 5});
  CHECK(config["model"]["activation"] == "tanh");
  CHECK(read_json_lines(folder / "run/metrics.jsonl").size() == 3);
}

TEST_CASE("paths are relative to the config, but in --set to the working directory", "[trainer]") {
  const TemporaryFolder folder;
  const at::Tensor input = at::randn({100, 2}, seeded(0));
  folder.write("job/x.npy", npy_file(input));
  const at::Tensor label = input.slice(1, 0, 1).gt(0);
  const bool one_hot = GENERATE(false, true);
  folder.write("y.npy", npy_file((one_hot ? at::cat({label.logical_not(), label}, 1) : label.view(-1)).to(at::kLong)));
  folder.write("job/c.json",
               R"({"data": {"type": "npy", "input": "x.npy", "target": "none", "test": 0.1}, "model": "mlp",
                                "optimizer": {"lr": 0.03}, "train": {"epochs": 30, "select": "last", "metrics": ["accuracy"]}})");
  const std::string loss = GENERATE("null", "bce");
  REQUIRE(kindling_in(folder,
                      {"train", "job/c.json", "--set", "data.target=y.npy", "--set", "loss=" + loss, "--out", "run"})
              .status == 0);
  const auto summary = read_json(folder / "run/summary.json");
  CHECK(summary["rows"] == nlohmann::json{{"train", 70}, {"val", 20}, {"test", 10}});
  for (const char* set : {"train", "val", "test"}) CHECK(summary["metrics"][std::string(set) + "/accuracy"] >= 0.9);
  CHECK(read_json(folder / "run/config.json")["data"]["input"] == (folder / "job/x.npy").string());
}

TEST_CASE("a handler can be turned off, and training can start from saved weights", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", small_config);
  REQUIRE(kindling_in(folder, {"train", "c.json", "--out", "a"}).status == 0);
  const Result result =
      kindling_in(folder, {"train", "c.json", "--out", "b", "--set", "model.weights=a/model.safetensors", "--set",
                           "optimizer.type=sgd", "--set", "optimizer.lr=0", "--set", "data.validation=0", "--set",
                           R"(handlers=[{"type": "progress", "enabled": false}])"});
  REQUIRE(result.status == 0);
  CHECK_THAT(result.err, !has("epoch 1/2"));
  CHECK(read_file(folder / "b/model.safetensors") == read_file(folder / "a/model.safetensors"));
  CHECK_FALSE(read_json_lines(folder / "b/metrics.jsonl").front().contains("val/loss"));
}

TEST_CASE("a folder that holds a run is refused, and left as it was", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", small_config);
  folder.write("run/metrics.jsonl", "precious");
  const Result result = kindling_in(folder, {"train", "c.json", "--out", "run"});
  CHECK(result.status == 2);
  CHECK_THAT(result.err, has("already holds a run"));
  CHECK(folder.list("run") == Strings{"metrics.jsonl"});
  CHECK(read_file(folder / "run/metrics.jsonl") == "precious");
}

TEST_CASE("check shows the plan and writes nothing, however the config was saved", "[trainer]") {
  const TemporaryFolder folder;
  std::string utf16 = "\xff\xfe";
  for (const char letter : std::string(small_config)) utf16 += {letter, 0};
  folder.write("c.json", GENERATE_REF(std::string(small_config), utf16,
                                      "\xef\xbb\xbf// café\r\n/* b */" + std::string(small_config)));
  const Result result = kindling_in(folder, {"check", "c.json"});
  CHECK(result.status == 0);
  CHECK_THAT(result.out, has("160 training, 40 validation") && has("41 parameters") && has("10 iterations"));
  CHECK(folder.list() == Strings{"c.json"});
}

TEST_CASE("a run that diverges exits 1, names the iteration, and exports no weights", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", small_config);
  const Result result =
      kindling_in(folder, {"train", "c.json", "--out", "run", "--set", R"(optimizer={"type": "sgd", "lr": 1e30})"});
  CHECK(result.status == 1);
  CHECK_THAT(result.err, has("diverged") && has("at iteration 2;"));
  CHECK(read_json(folder / "run/summary.json")["status"] == "failed");
  CHECK_FALSE(std::filesystem::exists(folder / "run/model.safetensors"));
}

TEST_CASE("--check-sync is silent on every bundled config", "[trainer]") {
  const TemporaryFolder folder;
  for (const std::string set : {"train", "t10k"}) {
    folder.write(set + "-images-idx3-ubyte", idx_file(0x08, {4, 28, 28}, std::string(4 * 28 * 28, '\7')));
    folder.write(set + "-labels-idx1-ubyte", idx_file(0x08, {4}, "\1\2\3\4"));
  }
  const std::string step = GENERATE("auto", "eager");
  for (const auto& config : std::filesystem::directory_iterator(std::filesystem::absolute("configs"))) {
    const std::string name = config.path().stem();
    // These need the user's own files.
    if (config.is_directory() || name == "fine_tune" || name == "text_classifier" || name == "language_model") continue;
    Strings arguments{"train", config.path(),       "--check-sync", "--out", name, "--set", "train.iterations=3",
                      "--set", "train.step=" + step};
    if (name.starts_with("fashion")) arguments.insert(arguments.end(), {"--set", "data.path=."});
    const Result result = kindling_in(folder, arguments);
    CHECK_THAT(result.err, !has("warning") && !has("error"));
    const auto syncs = read_json(folder / name / "summary.json")["syncs"];
    CHECK(syncs["unexpected"] == 0);
    CHECK(syncs["requested"] > 0);
  }
}

TEST_CASE("the schema comes from the declarations", "[trainer]") {
  const TemporaryFolder folder;
  const auto schema = nlohmann::json::parse(kindling_in(folder, {"schema"}).out);
  CHECK(schema["required"] == Strings{"data", "model"});
  const auto& epochs = schema["properties"]["train"]["properties"]["epochs"];
  CHECK(epochs["type"] == "integer");
  CHECK(epochs["minimum"] == 1);
  CHECK(epochs["default"] == 10);
}

}  // namespace test
