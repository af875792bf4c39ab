#include <kindling/models/onnx.hpp>

#include <kindling/engine/base/error.hpp>
#include <kindling/models/detail/onnx/export_function.hpp>

namespace kindling {

void export_onnx(const Model& model, const Batch& example, const std::filesystem::path& path) {
  detail::onnx::Function function;
  Batch numbers;
  for (const Field& field : example) {
    if (field.number) {
      numbers.set(field);
    } else if (field.tensor.dim() == 0 || field.tensor.size(0) == 0) {
      throw InputError("the example's \"", field.name, "\" needs at least one sample, but has shape ",
                       field.tensor.sizes());
    } else {
      function.inputs.push_back({field.name, field.tensor[0]});
    }
  }
  function.run = [&](const std::vector<at::Tensor>& tensors) {
    Batch batch = numbers;
    for (size_t i = 0; i < tensors.size(); ++i) batch.set({function.inputs[i].name, tensors[i]});
    return NamedTensors{{"prediction", model(batch)}};
  };
  const EvaluationMode mode({model.module()});
  detail::onnx::export_function(function, path);
}

}  // namespace kindling
