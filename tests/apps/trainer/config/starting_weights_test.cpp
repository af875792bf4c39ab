#include "support/command.hpp"
#include "support/files.hpp"

namespace test {

TEST_CASE("frozen weights stay as they were through weight decay, clipping and a resumed run", "[trainer]") {
  const TemporaryFolder folder;
  const kd::NamedTensors start = kd::mlp({.inputs = 3, .hidden = {8}, .outputs = 5}).tensors();
  kd::write_safetensors(folder / "start.safetensors", {start});
  folder.write("x.npy", npy_file(at::randn({40, 3}, seeded(0))));
  folder.write("y.npy", npy_file(at::randn({40, 1}, seeded(1))));
  folder.write("c.json", c10::str(R"({"threads": 1, "data": {"type": "npy", "input": "x.npy", "target": "y.npy"},
    "model": {"type": "mlp", "hidden": [8], "weights": "start.safetensors", "freeze": "backbone"},
    "train": {"epochs": 2, "batch_size": 8, "clip_norm": 1, "select": "last"},
    "optimizer": {"weight_decay": 0.1, "type": ")",
                                  GENERATE("adamw", "sgd", "adagrad"), "\"}}"));
  const Result whole = kindling_in(folder, {"train", "c.json", "--out", "a"});
  INFO(whole.err);
  REQUIRE(whole.status == 0);
  CHECK_THAT(whole.err, has("new head (2.weight, 2.bias)") && has("32 frozen parameters"));
  REQUIRE(kindling_in(folder, {"train", "c.json", "--out", "b", "--set", "train.epochs=1"}).status == 0);
  const auto halfway = kd::read_safetensors(folder / "b/model.safetensors").tensors;
  REQUIRE(kindling_in(folder, {"train", "c.json", "--out", "b", "--resume", "--set", "train.epochs=2"}).status == 0);

  const auto trained = kd::read_safetensors(folder / "a/model.safetensors").tensors;
  CHECK(trained["0.weight"].equal(start["0.weight"]));
  CHECK(!trained["2.weight"].equal(halfway["2.weight"]));
  CHECK(identical(kd::read_safetensors(folder / "b/model.safetensors").tensors, trained));
  CHECK_THAT(kindling_in(folder, {"check", "c.json", "--set", "model.freeze=7"}).err, has("model.freeze"));
}

TEST_CASE("a resnet on small images has the small stem, and never waits for the device", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("x.npy", npy_file(at::randn({8, 8, 8}, seeded(0))));
  folder.write("y.npy", npy_file(labels({0, 1, 0, 1, 0, 1, 0, 1})));
  folder.write("c.json", R"({"data": {"type": "npy", "input": "x.npy", "target": "y.npy", "validation": 0},
    "model": "resnet", "optimizer": "sgd", "train": {"epochs": 1, "batch_size": 2},
    "handlers": [{"type": "checkpoint", "enabled": false}]})");
  REQUIRE(kindling_in(folder, {"train", "c.json", "--out", "a", "--check-sync"}).status == 0);
  CHECK(read_json(folder / "a/summary.json")["syncs"]["unexpected"] == 0);
  CHECK(kd::read_safetensors(folder / "a/model.safetensors").tensors["conv1.weight"].sizes() == Ints{64, 1, 3, 3});

  const Result refused = kindling_in(folder, {"check", "c.json", "--set", "model.weights=a/model.safetensors"});
  CHECK(refused.status == 2);
  CHECK_THAT(refused.err, has("[64, 1, 7, 7]") && has(R"("stem": "small")"));
}

}  // namespace test
