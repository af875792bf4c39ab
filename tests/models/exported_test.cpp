// tests/fixtures/exported/make.py shows the models.
#include <ATen/Context.h>
#include <nlohmann/json.hpp>

#include <kindling/models/detail/exported/size_expression.hpp>

#include "support/archives.hpp"
#include "support/common.hpp"

namespace test {
namespace {

std::filesystem::path archive(const std::string& name) { return KINDLING_FIXTURES "/exported/" + name; }

// The MLP, with the first `from` in one of its records replaced.
kd::Model changed_mlp(const std::string& record, const std::string& from, const std::string& to) {
  Records records = read_records(archive("mlp.pt2"));
  std::string& text = records.at(record);
  REQUIRE(text.find(from) != std::string::npos);
  text.replace(text.find(from), from.size(), to);
  const TemporaryFolder folder;
  return kd::exported(folder.write("net.pt2", zipped(records)));
}

kd::NamedTensors trained_with(const kd::SupervisedOptions& options, kd::StepPath expected) {
  const kd::Model model = kd::exported(archive("classifier.pt2"));
  const at::Tensor ids = at::randint(16, {96, 24}, seeded(0), at::kLong);
  const at::Tensor mask = at::arange(24).lt(at::arange(96).remainder(24).add(1).unsqueeze(1));
  kd::Adam optimizer(model.parameters());
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::cross_entropy, options));
  at::manual_seed(0);
  trainer.run(kd::Loader({{"input", ids}, {"attention_mask", mask}, {"target", ids.select(1, 0).remainder(2)}},
                         {.batch_size = 4, .shuffle = true, .mask = "attention_mask"}),
              {.epochs = 3});
  CHECK(trainer.step_report().path == expected);
  return model.tensors();
}

}  // namespace

TEST_CASE("an exported model has PyTorch's outputs, gradients and statistics in both modes", "[models]") {
  const CapturedWarnings warnings;
  const kd::Model model = kd::exported(archive("mlp.pt2"));
  const kd::NamedTensors expected = kd::read_safetensors(archive("mlp_expected.safetensors")).tensors;
  {
    const kd::EvaluationMode mode({model.module()});
    CHECK(model(expected["input"]).allclose(expected["evaluation"], 0, 1e-5));
  }
  at::manual_seed(1);
  const at::Tensor loss = kd::loss::cross_entropy(model(expected["input"]), expected["target"]);
  loss.backward();
  CHECK(loss.allclose(expected["loss"], 0, 1e-5));
  for (const auto& [name, parameter] : model.parameters()) CHECK(parameter.grad().allclose(expected[name], 0, 1e-5));
  const kd::NamedTensors tensors = model.tensors();
  CHECK(tensors["norm.running_mean"].allclose(expected["norm.running_mean"], 0, 1e-5));
  CHECK(tensors["again.weight"].is_same(tensors["first.weight"]));
  CHECK(tensors.size() == 11);  // Four layers have two parameters, and BatchNorm has three buffers.
  CHECK(warnings.text.empty());
}

TEST_CASE("a frozen BatchNorm of an exported model keeps its statistics", "[models]") {
  const kd::Model model = kd::exported(archive("mlp.pt2"));
  CHECK(kd::freeze(model, {"backbone"}).size() == 5);
  model(at::randn({6, 4})).sum().backward();
  CHECK_FALSE(model.tensors()["norm.running_mean"].any().item<bool>());
  CHECK(model.tensors()["norm.num_batches_tracked"].item<int64_t>() == 0);
  CHECK(model.tensors()["head.weight"].grad().defined());
}

TEST_CASE("an exported model runs in mixed precision", "[models]") {
  const kd::Model model = kd::exported(archive("mlp.pt2"));
  const kd::Autocast autocast(at::kCPU, kd::Precision::bfloat16);
  CHECK(model(at::randn({6, 4})).scalar_type() == at::kBFloat16);
}

TEST_CASE("an exported model is replayed for each length, with the eager step's bits", "[replay]") {
  CHECK(identical(trained_with({}, kd::StepPath::graph),
                  trained_with({.path = kd::StepPath::eager}, kd::StepPath::eager)));
}

TEST_CASE("an archive with one mode is refused unless allowed, and then validates without dropout", "[models]") {
  CHECK_THROWS_WITH(kd::exported(archive("plain.pt2")),
                    has("only the training mode") && has("kindling.export") && has("allow_one_mode"));
  const kd::Model model = kd::exported(archive("plain.pt2"), {.allow_one_mode = true});
  const kd::NamedTensors tensors = model.tensors();
  const at::Tensor input = at::randn({5, 4});
  const kd::EvaluationMode mode({model.module()});
  CHECK(model(input).allclose(input.mm(tensors["0.weight"].t()).add(tensors["0.bias"]), 1e-4, 1e-5));
  CHECK(tensors["1.num_batches_tracked"].item<int64_t>() == 0);
  CHECK_THROWS_WITH(model(at::ones({2, 4})),
                    has("only batches of 5") && has(R"(dynamic_shapes={"input": {0: torch.export.Dim.DYNAMIC}})"));
}

TEST_CASE("an input that does not fit is named, with its dimension", "[models]") {
  const kd::Model mlp = kd::exported(archive("mlp.pt2"));
  CHECK_THROWS_WITH(mlp(at::ones({2, 5})), has("mlp.pt2: dimension 1 of the input \"x\" is 5, but must be 4"));
  CHECK_THROWS_WITH(mlp(at::ones({2, 2, 2})), has("has shape [2, 2, 2], but the model takes [any, 4]"));
  CHECK(mlp(at::ones({2, 1, 4}, at::kLong)).sizes() == Ints{2, 3});

  const kd::Model classifier = kd::exported(archive("classifier.pt2"));
  const auto with = [&](const at::Tensor& ids, const at::Tensor& mask) {
    return classifier(kd::Batch{{"input_ids", ids}, {"attention_mask", mask}});
  };
  const at::Tensor ids = at::ones({2, 3}, at::kLong);
  CHECK_THROWS_WITH(classifier(ids), has("takes \"attention_mask\", but the data has only input"));
  CHECK_THROWS_WITH(with(ids, at::ones({2, 4}, at::kLong)), has("attention_mask"));
  CHECK_THROWS_WITH(with(ids.to(at::kFloat), ids), has("\"input_ids\" is Float, but the model takes integers"));
  CHECK_THROWS_WITH(with(ids.mul(16), ids), has("aten.embedding.default in embedding failed"));
}

TEST_CASE("a model's own loss is weighed by its labels, and it predicts without them", "[models]") {
  const kd::Model model = kd::exported(archive("language_model.pt2"));
  const at::Tensor ids = labels({1, 2, 3, 4, 5, 6}).view({2, 3});
  const at::Tensor next = labels({2, 3, -100, 5, -100, -100}).view({2, 3});
  kd::Engine evaluator(kd::evaluation_step(model));
  evaluator.add_metric("loss", kd::Average("loss"));
  evaluator.run(
      kd::Loader({{"input", ids}, {"labels", ids.where(ids.ne(6), -100)}, {"target", next}}, {.batch_size = 1}));
  const at::Tensor log_p = model(ids).log_softmax(2);
  CHECK(evaluator.metric("loss").number() ==
        Approx(log_p[0][0][2].add(log_p[0][1][3]).add(log_p[1][0][5]).item<double>() / -3));
  CHECK(model.outputs({{"input", ids}}).names() == Strings{"prediction"});

  const kd::Model plain = kd::mlp({.inputs = 1, .hidden = {}, .outputs = 1});
  kd::Sgd optimizer(plain.parameters(), {.lr = 1});
  CHECK_THROWS_WITH(kd::supervised_step(plain, optimizer), has("needs a loss"));
}

TEST_CASE("what an archive may not have is named when it is loaded", "[models]") {
  const std::string graph = "models/model.json";
  const std::string weights = "data/weights/model_weights_config.json";
  const auto with_operator = [&](const std::string& name) {
    return changed_mlp(graph, "torch.ops.aten.tanh.default", name);
  };
  CHECK_THROWS_WITH(with_operator("torch.ops.aten.from_file.default"),
                    has("net.pt2: torch.ops.aten.from_file") && has("files"));
  CHECK_THROWS_WITH(with_operator("torch.ops.aten.tanhh.default"),
                    has("aten.tanhh.default") && has("no such operator"));
  CHECK_THROWS_WITH(with_operator("torch.ops.mine.tanh.default"), has("mine.tanh") && has("PyTorch's own"));
  CHECK_THROWS_WITH(with_operator("torch.ops.higher_order.while_loop"), has("while_loop") && has("control flow"));
  CHECK_THROWS_WITH(with_operator("torch.ops.aten.mul.Tensor"), has("\"other\" is missing"));
  CHECK_THROWS_WITH(changed_mlp(graph, R"("as_float": 0.25)", R"("as_custom_obj": {})"), has("\"as_custom_obj\""));
  CHECK_THROWS_WITH(changed_mlp(graph, R"("as_float": 0.25)", R"("as_string": "a")"), has("where float is needed"));
  CHECK_THROWS_WITH(changed_mlp(graph, R"("major": 8)", R"("major": 9)"), has("schema version 9."));
  CHECK_THROWS_WITH(changed_mlp(graph, R"("nodes")", R"("knots")"), has("damaged"));
  CHECK_THROWS_WITH(changed_mlp("archive_version", "0", "1"), has("newer Kindling"));
  CHECK_THROWS_WITH(changed_mlp(weights, R"("use_pickle": false)", R"("use_pickle": true)"), has("pickle"));
  CHECK_THROWS_WITH(changed_mlp(weights, R"({"as_int": 4})", R"({"as_int": 5})"), has("64 bytes do not hold"));

  const TemporaryFolder folder;
  CHECK_THROWS_WITH(kd::exported(folder / "none.pt2"), has("cannot open"));
  CHECK_THROWS_WITH(kd::exported(folder.write("a.pt2", read_file(archive("mlp.pt2")).substr(0, 5000))), has("damaged"));
  CHECK_THROWS_WITH(kd::exported(folder.write("b.pt2", zipped({{"data.pkl", "."}}))), has("pickle from torch.save"));
}

TEST_CASE("conditions on sizes are evaluated as Python and SymPy write them", "[models]") {
  const auto value = [](std::string_view text) {
    using kd::detail::pt2::size_name;
    return kd::detail::pt2::evaluate_sizes(text, {{"s1", 5}, {size_name("x", 0), 7}, {size_name("batch_y", 1), 3}});
  };
  CHECK(value("Add(Mul(Integer(2), Symbol('s1', positive=True, integer=True)), Integer(-1))") == 9);
  CHECK(value("1 + 2*L['x'].size()[0] // 4 - (-3) % 2") == 3);
  CHECK(value("max(1, math.floor(L['kwargs']['x'].size()[0] / 2)) == L['batch']['y'].size()[1]") == 1);
  CHECK(value("not 2**3 <= 7 and (1 != 1 or 2 >= 3)") == 0);
  for (const char* unknown : {"L['z'].size()[0] == 1", "L['x'].stride()[0]", "1 if 2 else 3", "f(1)", "(1", ""})
    CHECK(std::isnan(value(unknown)));
  CHECK(std::isnan(value(std::string(100'000, '('))));
}

}  // namespace test
