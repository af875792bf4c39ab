#include <kindling/models/weights.hpp>

#include <torch/nn/module.h>

#include <kindling/models/freeze.hpp>
#include <kindling/models/torchscript.hpp>

#include "support/common.hpp"

namespace test {
namespace {

// 0 is the convolution, 1 its BatchNorm and 5 the head.
kd::Model tiny_cnn(int64_t channels = 3, int64_t outputs = 4) {
  return kd::cnn({.image = {channels, 2, 2}, .channels = {2}, .hidden = {}, .outputs = outputs, .dropout = 0});
}

kd::NamedTensors copy_of(const kd::Model& model, const std::string& prefix = "", const std::string& without = "") {
  kd::NamedTensors copy;
  for (const auto& [name, tensor] : model.tensors()) {
    if (name != without) copy.add(prefix + name, tensor.detach().clone());
  }
  return copy;
}

}  // namespace

TEST_CASE("weights are converted to the model's dtype, and need no count of batches", "[models]") {
  const kd::Model model = tiny_cnn();
  kd::NamedTensors weights;
  for (const auto& [name, tensor] : copy_of(model, "", "1.num_batches_tracked"))
    weights.add(name, at::full(tensor.sizes(), 1.5, at::kHalf));
  CHECK(kd::load_weights(model, weights).loaded.size() == 8);
  CHECK(model.tensors()["5.bias"].equal(floats({1.5, 1.5, 1.5, 1.5})));
}

TEST_CASE("a head with other outputs stays new, and filters for colours are summed for grey", "[models]") {
  const kd::Model model = tiny_cnn(1, 2);
  const kd::NamedTensors before = copy_of(model);
  const kd::NamedTensors weights = copy_of(tiny_cnn());
  weights["0.weight"].fill_(2);
  CHECK_THROWS_WITH(kd::load_weights(model, weights, {.allow_new_head = false}),
                    has("\"5.weight\" has shape [2, 2] in the model, but [4, 2]"));
  CHECK(identical(model.tensors(), before));

  const kd::LoadedWeights result = kd::load_weights(model, weights);
  CHECK(result.new_head == Strings{"5.weight", "5.bias"});
  CHECK(result.summed == Strings{"0.weight"});
  CHECK(model.tensors()["5.weight"].equal(before["5.weight"]));
  CHECK(numbers_in(model.tensors()["0.weight"]) == Numbers(18, 6));
}

TEST_CASE("names that differ by a prefix get a suggestion, which works", "[models]") {
  const kd::Model model = tiny_cnn();
  const kd::NamedTensors plain = copy_of(tiny_cnn());
  kd::NamedTensors weights;
  for (const auto& [name, tensor] : plain)
    weights.add(name.starts_with('5') ? "module.head" + name.substr(1) : "module." + name, tensor);
  CHECK_THROWS_WITH(kd::load_weights(model, weights), has(R"({"module": ""})"));
  CHECK_THROWS_WITH(kd::load_weights(model, weights, {{{"module", ""}}}), has(R"({"module.head": "5"})"));
  CHECK_THROWS_WITH(kd::load_weights(model, weights, {{{"mod", ""}}}), has("\"mod\" fits no name"));
  CHECK_THROWS_WITH(kd::load_weights(model, plain, {{{"0", "1"}}}), has("both \"0.weight\" and \"1.weight\""));
  kd::load_weights(model, weights, {{{"module.", ""}, {"module.head", "5"}}});
  CHECK(identical(model.tensors(), plain));

  const kd::Model wrapped([](const kd::Batch&) { return at::Tensor(); }, copy_of(tiny_cnn(), "net."));
  CHECK_THROWS_WITH(kd::load_weights(wrapped, plain), has(R"({"": "net"})"));
  kd::load_weights(wrapped, plain, {{{"", "net"}}});
  CHECK(wrapped.tensors()["net.0.weight"].equal(plain["0.weight"]));
}

TEST_CASE("weights that are missing, left over or integers are refused", "[models]") {
  const kd::Model model = tiny_cnn();
  kd::NamedTensors weights = copy_of(model, "", "1.running_var");
  CHECK_THROWS_WITH(kd::load_weights(model, weights), has("lack the model's \"1.running_var\""));
  weights.add("1.running_var", labels({1, 1}));
  CHECK_THROWS_WITH(kd::load_weights(model, weights), has("Float in the model, but Long"));
  weights.add("extra", floats({1}));
  CHECK_THROWS_WITH(kd::load_weights(model, weights), has("no place for the weights' \"extra\""));
}

TEST_CASE("tied weights need only one of their names", "[models]") {
  const at::Tensor shared = parameter({0});
  const kd::Model model([](const kd::Batch&) { return at::Tensor(); }, kd::NamedTensors{{"a", shared}, {"b", shared}});
  kd::load_weights(model, kd::NamedTensors{{"a", floats({3})}});
  CHECK(shared.item<double>() == 3);
}

TEST_CASE("frozen statistics hold through any switch of mode, until their layer trains again", "[models]") {
  const kd::Model model = tiny_cnn();
  CHECK(kd::detail::names_of(kd::freeze(model, {"backbone"})) == Strings{"0.weight", "0.bias", "1.weight", "1.bias"});
  const kd::NamedTensors before = copy_of(model);
  const kd::Batch batch{{"input", at::randn({4, 3, 2, 2}, seeded(0))}};
  model(batch);
  {
    const kd::EvaluationMode validation({model.module()});
  }
  model(batch);
  model.module()->eval();
  kd::detail::ensure_training(*model.module());
  model(batch);
  CHECK(identical(model.tensors(), before));

  model.tensors()["1.weight"].requires_grad_();
  model.module()->train();
  model(batch);
  CHECK(model.tensors()["1.num_batches_tracked"].item<int64_t>() == 1);
}

TEST_CASE("freezing nothing or everything is refused, and changes nothing", "[models]") {
  const kd::Model model = tiny_cnn();
  CHECK_THROWS_WITH(kd::freeze(model, {"0", "backbon"}), has("\"backbon\"") && has("backbone"));
  CHECK_THROWS_WITH(kd::freeze(model, {"backbone", "5"}), has("nothing to train"));
  CHECK(model.tensors()["0.weight"].requires_grad());
  CHECK(kd::detail::names_of(kd::freeze(model, {"*.bias"})) == Strings{"0.bias", "1.bias", "5.bias"});
}

TEST_CASE("a file that is not TorchScript is named as such", "[models]") {
  const TemporaryFolder folder;
  CHECK_THROWS_WITH(kd::torchscript(folder / "absent.pt"), has("no file") && has("absent.pt"));
  const std::string bytes = GENERATE(std::string(), std::string(500, 'x'), "PK\3\4" + std::string(500, '\0'));
  CHECK_THROWS_WITH(kd::torchscript(folder.write("m.pt", bytes)), has("m.pt is not TorchScript") && !has("\n"));
}

}  // namespace test
