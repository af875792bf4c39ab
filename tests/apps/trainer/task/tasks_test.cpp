// Several inputs, and labels per token. tests/python/test_tasks.py has the scores against PyTorch and scikit-learn.
#include "support/exported.hpp"
#include "support/files.hpp"

namespace test {
namespace {

// Each token's label is whether it is odd. The padding has a label that is out of range.
struct Tagged : TemporaryFolder {
  Tagged() {
    const at::Tensor tokens = at::randint(16, {80, 20}, seeded(0), at::kLong);
    const at::Tensor mask = at::arange(20).lt(at::arange(80).remainder(20).add(1).unsqueeze(1)).to(at::kLong);
    const kd::NamedTensors arrays{
        {"tokens", tokens}, {"attention_mask", mask}, {"tags", tokens.remainder(2).masked_fill(mask.eq(0), 9)}};
    kd::write_safetensors(path / "a.safetensors", {arrays});
    for (const auto& [name, tensor] : arrays) write("arrays/" + name + ".npy", npy_file(tensor));
    write_exported_config(*this, "tagger", R"({"type": "safetensors", "path": "a.safetensors", "target": "tags"})");
  }
};

}  // namespace

TEST_CASE("named inputs with a label per token train alike from safetensors and from npy", "[trainer]") {
  const Tagged folder;
  const Result result = kindling_in(folder, {"train", "c.json", "--out", "run", "--check-sync", "--set",
                                             R"(metrics=["accuracy", "f1", "roc_auc", "matthews"])"});
  const auto summary = json_of(result);
  CHECK_THAT(result.err, has("labels of shape [20] in 2 classes") && !has("warning"));
  for (const char* name : {"val/accuracy", "val/f1", "val/roc_auc", "val/matthews"})
    CHECK(summary["metrics"][name].get<double>() == Approx(1));
  CHECK(summary["syncs"]["unexpected"] == 0);

  write_exported_config(folder, "tagger", R"({"type": "npy", "target": "arrays/tags.npy",
    "input": {"tokens": "arrays/tokens.npy", "attention_mask": "arrays/attention_mask.npy"}})");
  json_of(kindling_in(folder, {"train", "c.json", "--out", "other"}));
  CHECK((read_file(folder / "run/model.safetensors") == read_file(folder / "other/model.safetensors")));
  CHECK(json_of(kindling_in(folder, {"eval", "other", "arrays", "--target", "arrays/tags.npy"}))["accuracy"] == 1);
  CHECK(json_of(kindling_in(folder, {"eval", "run", "a.safetensors"}))["accuracy"] == 1);

  kd::write_safetensors(folder / "new.safetensors", {{{"tokens", labels({1, 2, 3, 4, 7, 0}).view({2, 3})},
                                                      {"attention_mask", labels({1, 1, 1, 1, 1, 0}).view({2, 3})}}});
  CHECK(kindling_in(folder, {"predict", "run", "new.safetensors"}).out ==
        "prediction_0,prediction_1,prediction_2\n1,0,1\n0,1,\n");
  CHECK_THAT(refusal_of(kindling_in(folder, {"predict", "run", "arrays/tokens.npy"})), has("a folder with NAME.npy"));
}

TEST_CASE("arrays that do not fit the model are refused before the first step", "[trainer]") {
  const Tagged folder;
  const auto refusal = [&](const Strings& settings) { return refusal_of(run_config(folder, "check", settings)); };
  CHECK_THAT(refusal({"data.target=tag"}), has("no tensor \"tag\"") && has("tags"));
  CHECK_THAT(refusal({"data.target=null"}), has("\"target\" is missing"));
  CHECK_THAT(refusal({"data.mask=mask"}), has("no column \"mask\""));
  CHECK_THAT(refusal({"data.input=tokens"}), has("the label of row 0 (counting from 0) is 9"));
  CHECK_THAT(refusal({"loss=mse"}), has("cannot leave out padded targets"));
  CHECK_THAT(refusal({"loss=none"}), has("needs a loss"));
  CHECK_THAT(refusal({"metrics=[\"entropy\"]"}), has("one label per row"));
  CHECK_THAT(refusal({"model=mlp"}), has("has no \"input\""));
  CHECK_THAT(refusal({"model.path=" KINDLING_FIXTURES "/exported/classifier.pt2", "loss=cross_entropy"}),
             has("input_ids"));
  CHECK_THAT(refusal({"model.path=" KINDLING_FIXTURES "/exported/plain.pt2"}), has("dynamic_shapes="));
  CHECK_THAT(refusal({R"(data={"type": "npy", "target": "arrays/tags.npy"})"}), has("\"input\" is missing"));
}

TEST_CASE("an exported model takes starting weights, freezes, and predicts from its run's folder alone", "[trainer]") {
  const TemporaryFolder folder;
  write_exported_config(folder, "mlp", R"({"type": "synthetic", "rows": 200, "features": 4, "classes": 3})");
  json_of(kindling_in(folder, {"train", "c.json", "--out", "first"}));
  std::filesystem::copy(KINDLING_FIXTURES "/exported/mlp.pt2", folder / "net.pt2");
  json_of(run_config(
      folder, "train",
      {"model.path=net.pt2", "model.weights=first/model.safetensors", "model.freeze=backbone", "precision=bfloat16"}));
  const kd::NamedTensors before = kd::read_safetensors(folder / "first/model.safetensors").tensors;
  for (const auto& [name, tensor] : kd::read_safetensors(folder / "run/model.safetensors").tensors)
    CHECK(tensor.equal(before[name]) != name.starts_with("head"));
  std::filesystem::remove(folder / "net.pt2");
  folder.write("x.npy", npy_file(at::zeros({1, 4})));
  CHECK_THAT(kindling_in(folder, {"predict", "run", "x.npy"}).out, has("probability_2\n"));
  CHECK_THAT(refusal_of(run_config(folder, "check", {"data.features=5"})), has("dimension 1 of the input \"x\" is 5"));
}

}  // namespace test
