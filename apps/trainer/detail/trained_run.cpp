#include <kindling/apps/trainer/detail/trained_run.hpp>

#include <c10/core/DeviceGuard.h>
#include <c10/util/ScopeExit.h>

#include <kindling/apps/trainer/detail/run_folder.hpp>
#include <kindling/engine/device/generators.hpp>
#include <kindling/engine/io/checkpoint_file.hpp>
#include <kindling/engine/io/safetensors.hpp>
#include <kindling/handlers/weight_average.hpp>

namespace kindling::trainer::detail {
namespace {

Preprocessing read_fitted(const std::filesystem::path& folder, at::Device device, const Registry& registry) {
  std::error_code ignored;
  if (!std::filesystem::exists(folder / run_file::config, ignored))
    throw InputError(folder.string(), " is not a run's folder: it has no config.json");
  Preprocessing fitted = Preprocessing::read(folder, registry);
  fitted.task.device = device;
  return fitted;
}

Recipe read_own_recipe(const std::filesystem::path& folder, const Task& task, const Registry& registry) {
  Document document(folder / run_file::config);
  // What only training needs may be of types that this program does not have.
  for (const char* unused : {"handlers=null", "schedule=null", "optimizer=null", "step=null"}) document.set(unused);
  if (std::filesystem::exists(folder / run_file::model_source))
    document.set("model.path=" + to_text((folder / run_file::model_source).string()));
  const Splits only_task{task, {}, {}, {}};
  return read_recipe(document, registry, &only_task);
}

NamedTensors read_weights(const std::filesystem::path& folder, const std::filesystem::path& checkpoint) {
  if (checkpoint.empty()) {
    if (!std::filesystem::exists(folder / run_file::weights))
      throw InputError(folder.string(),
                       " has no model.safetensors, as its run has not ended well; name a checkpoint with --checkpoint");
    return read_safetensors(folder / run_file::weights).tensors;
  }
  const auto in_run = folder / run_file::checkpoints / checkpoint;
  const bool is_bare_name = !std::filesystem::exists(checkpoint) && std::filesystem::exists(in_run);
  const StateDict objects = read_checkpoint(is_bare_name ? in_run : checkpoint).child("objects");
  const std::string average(WeightAverage::name);
  return objects.child(objects.contains(average) ? average : "model").tensors();
}

Model make_trained_model(const Recipe& recipe, const Task& task, const NamedTensors& weights) {
  const auto restore_generators = c10::make_scope_exit([saved = save_generators()] { load_generators(saved); });
  Model model = recipe.model.use([&](const ModelChoice& choice) {
    Model made = choice.make(task);
    made.tensors().copy_from(weights);
    return made;
  });
  const c10::DeviceGuard on_device(task.device);
  model.to(task.device);
  return model;
}

}  // namespace

TrainedRun::TrainedRun(const std::filesystem::path& folder, const std::filesystem::path& checkpoint, at::Device device,
                       const Registry& registry)
    : fitted(read_fitted(folder, device, registry)),
      recipe(read_own_recipe(folder, fitted.task, registry)),
      model(make_trained_model(recipe, fitted.task, read_weights(folder, checkpoint))),
      transform(recipe.transforms(fitted.task).evaluation) {}

std::string origin_from(const std::filesystem::path& file, int64_t row) {
  return row == 0 ? file.string() : c10::str(file.string(), ", from row ", row, " on");
}

Dataset TrainedRun::checked(const Table& table) const {
  return conform(table, fitted.task, /*is_for_exported=*/recipe.model.value.form != nullptr);
}

void TrainedRun::for_each_batch(const Dataset& rows, const std::function<void(const Batch&)>& take) const {
  const Task& task = fitted.task;
  // Without targets, nothing tells which part of a prediction belongs to the padding.
  const bool cuts_padding = task.cuts_padding && task.has_targets;
  Loader loader(rows, {.batch_size = recipe.eval_batch_size,
                       .device = task.device,
                       .transform = transform,
                       .mask = cuts_padding ? task.mask : "",
                       .max_lengths = task.device.is_cpu() ? 0 : LoaderOptions().max_lengths});
  for (const Batch& batch : loader) take(batch);
}

}  // namespace kindling::trainer::detail
