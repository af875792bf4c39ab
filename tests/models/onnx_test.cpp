// tests/python/test_onnx.py compares the files' results with ONNX Runtime's.
#include <kindling/models/onnx.hpp>

#include "support/common.hpp"

namespace torch::jit {
// ONNX's own checker, as LibTorch holds it. Its header would take long to compile.
void check_onnx_proto(const std::string& proto_string);
}  // namespace torch::jit

namespace test {

TEST_CASE("export_onnx writes a valid file with the inputs that the model reads", "[models]") {
  const TemporaryFolder folder;
  const at::Tensor weight = at::ones({3, 2});
  const kd::Model model([&](const kd::Batch& batch) { return batch["pixels"].mm(weight).relu(); }, {{"w", weight}});
  kd::export_onnx(model, {{"pixels", at::zeros({1, 3})}, {"unread", at::zeros({1})}}, folder / "a.onnx");
  const std::string bytes = read_file(folder / "a.onnx");
  CHECK_NOTHROW(torch::jit::check_onnx_proto(bytes));
  CHECK_THAT(bytes, has("pixels") && has("MatMul") && has("Relu") && has("prediction") && !has("unread"));
}

TEST_CASE("export_onnx refuses what would give a wrong file, and writes nothing", "[models]") {
  const TemporaryFolder folder;
  const auto exporting = [&](const std::function<at::Tensor(const at::Tensor&)>& forward) {
    const kd::Model model([&](const kd::Batch& batch) { return forward(batch["input"]); }, kd::NamedTensors());
    kd::export_onnx(model, {{"input", at::ones({4, 3})}}, folder / "a.onnx");
  };
  CHECK_THROWS_WITH(exporting([](auto& x) { return x.digamma(); }), has("the operator aten::digamma"));
  CHECK_THROWS_WITH(exporting([](auto& x) { return x.mul(x.max().item()); }), has("aten::item"));
  CHECK_THROWS_WITH(exporting([](auto& x) { return x.div(x.size(0)); }), has("for another batch size"));
  CHECK_THROWS_WITH(exporting([](auto& x) { return x.size(0) > 2 ? x.exp() : x.log(); }), has("other steps"));
  CHECK_THROWS_WITH(exporting([](auto& x) { return x.sum(); }), has("a row per sample"));
  CHECK_THROWS_WITH(exporting([](auto& x) { return x.new_ones(x.sizes()); }), has("no operator leads"));
  CHECK_FALSE(std::filesystem::exists(folder / "a.onnx"));
}

}  // namespace test
