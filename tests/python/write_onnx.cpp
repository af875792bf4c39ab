// write_onnx CASE...: exports the TorchScript model CASE.pt, which takes CASE.safetensors, as CASE.onnx, or else writes
// the error to CASE.error. It prints the translations that no case has used.
#include <fstream>
#include <iostream>
#include <set>
#include <span>
#include <string>

#include <ATen/record_function.h>

#include <kindling/engine/device/detail/op_watcher.hpp>
#include <kindling/engine/io/safetensors.hpp>
#include <kindling/models/detail/onnx/translations.hpp>
#include <kindling/models/onnx.hpp>
#include <kindling/models/torchscript.hpp>

namespace kd = kindling;

namespace {

// As the export does, it passes over the operators that a translated one calls.
class TranslationWatcher final : public kd::detail::OpWatcher {
 public:
  explicit TranslationWatcher(std::set<std::string>& used) : used_(&used) {}

  void op_started(const at::RecordFunction& op, int depth) override {
    std::string name = std::string(op.name()).substr(std::string_view("aten::").size());
    if (name.ends_with('_')) name.pop_back();
    if (translated_depth_ >= 0 || kd::detail::onnx::find_translation(name) == nullptr) return;
    used_->insert(name);
    translated_depth_ = depth;
  }
  void op_ended(const at::RecordFunction& /*op*/, int depth) override {
    if (depth == translated_depth_) translated_depth_ = -1;
  }

 private:
  std::set<std::string>* used_;
  int translated_depth_ = -1;
};

}  // namespace

int main(int argc, char** argv) {
  std::set<std::string> used;
  for (const std::string stem : std::span(argv, argc).subspan(1)) {
    try {
      const kd::Model model = kd::torchscript(stem + ".pt", {.allow_one_mode = true});
      const at::Tensor input = kd::read_safetensors(stem + ".safetensors").tensors["input"];
      kd::export_onnx(model, {{"input", input}}, stem + ".onnx");
      const TranslationWatcher watcher(used);
      model(input);
    } catch (const std::exception& error) {
      std::ofstream(stem + ".error") << error.what();
    }
  }
  for (const auto& [name, translation] : kd::detail::onnx::all_translations()) {
    if (!used.contains(name)) std::cout << name << '\n';
  }
}
