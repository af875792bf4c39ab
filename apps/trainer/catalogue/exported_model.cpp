#include <kindling/apps/trainer/catalogue/exported_model.hpp>

#include <kindling/apps/trainer/config/starting_weights.hpp>
#include <kindling/apps/trainer/task/targets.hpp>
#include <kindling/engine/base/detail/names.hpp>

namespace kindling::trainer::detail {
namespace {

[[noreturn]] void refuse_prediction(const at::Tensor& prediction, const Task& task) {
  const auto fail = [&](const auto&... need) {
    throw InputError("the model returns shape ", prediction.sizes().slice(1), " for a sample, but the data ", need...);
  };
  if (task.targets.is_next_token)
    fail("is for next-token prediction, which needs [length, vocabulary]; to classify the texts, set data.target");
  if (!task.label_shape.empty())
    fail("needs scores of ", task.outputs, " classes for labels of shape ", at::IntArrayRef(task.label_shape));
  if (task.kind == TaskKind::multiclass) {
    const auto& names = task.targets.classes;
    fail("has ", task.outputs, " classes", names.empty() ? "" : " (" + kindling::detail::short_list(names) + ')',
         task.outputs == 2 && prediction.numel() == prediction.size(0) ? "; for one logit, set the loss to bce" : "");
  }
  throw InputError("the model returns shape ", prediction.sizes().slice(1), " for a sample, but the data has ",
                   kindling::detail::counted(task.outputs, "target"));
}

// Unlike the built-in models, it was not made to fit the data. Losses and metrics take the classes in dimension 1, and
// all other targets in one row per sample.
std::function<at::Tensor(const at::Tensor&)> arrangement_for(const Task& task, at::IntArrayRef exported_shape) {
  if (!task.has_targets) return nullptr;
  if (task.label_shape.empty()) {
    return [task](const at::Tensor& prediction) {
      if (prediction.numel() != prediction.size(0) * task.outputs) refuse_prediction(prediction, task);
      return prediction.dim() == 2 ? prediction : prediction.reshape({prediction.size(0), task.outputs});
    };
  }
  return [task, classes = class_dimension(exported_shape, task.label_shape)](const at::Tensor& prediction) {
    if (!classes || prediction.sizes()[*classes + 1] != task.outputs) refuse_prediction(prediction, task);
    return prediction.movedim(static_cast<int64_t>(*classes) + 1, 1);
  };
}

}  // namespace

ModelChoice read_exported(Section& section) {
  const auto path = section.required<std::filesystem::path>(
      "path", "A .pt2 file from kindling.export(model, example_inputs, path), or from torch.export.save.");
  ImportOptions options = import_keys(section);
  options.skip_passes =
      section.get("skip_passes", options.skip_passes, "The passes that are not to rewrite the graph.");
  const bool uses_labels =
      section.get("id2label", true, "Whether labels that the model's id2label names keep the model's order.");
  const bool fine_tunes = section.get(
      "fine_tune", false,
      "Gives the other keys defaults for a pretrained model: 3 epochs of batches of 8, and a learning rate of 5e-5, "
      "or of 1e-3 if most weights are frozen.");
  // Both the data and the model ask for it, and a large graph takes a moment to read.
  const auto form = [path, uses_labels, known = std::make_shared<std::optional<kindling::detail::ExportedForm>>()] {
    kindling::detail::ExportedForm result = *known ? **known : known->emplace(kindling::detail::exported_form(path));
    if (!uses_labels) result.labels.clear();
    return result;
  };
  ModelChoice choice([path, options, form](const Task& task) {
    const std::vector<int64_t> shape = form().prediction_shape.value_or(std::vector<int64_t>());
    return kindling::detail::exported(path, options, arrangement_for(task, shape));
  });
  choice.source_file = path;
  choice.form = form;
  if (fine_tunes) {
    choice.defaults = [path](const Task& /*task*/, int64_t /*training_rows*/, int64_t /*validation_rows*/) {
      return c10::str(R"({"train": {"epochs": 3, "batch_size": 8}, "optimizer": {"lr": )",
                      kindling::detail::is_mostly_frozen(path) ? "1e-3" : "5e-5", "}}");
    };
  }
  return choice;
}

}  // namespace kindling::trainer::detail
