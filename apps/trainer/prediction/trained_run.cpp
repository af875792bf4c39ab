#include <kindling/apps/trainer/prediction/trained_run.hpp>

#include <ranges>

#include <c10/core/DeviceGuard.h>
#include <c10/util/ScopeExit.h>
#include <nlohmann/json.hpp>
#include <torch/nn/module.h>

#include <kindling/apps/trainer/job/assembly.hpp>
#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/apps/trainer/run_folder/stored_run.hpp>
#include <kindling/apps/trainer/run_folder/weights_file.hpp>
#include <kindling/engine/base/detail/frozen_source.hpp>
#include <kindling/engine/data/images/images.hpp>
#include <kindling/engine/device/generators.hpp>
#include <kindling/engine/io/checkpoint_file.hpp>
#include <kindling/engine/monitor.hpp>
#include <kindling/handlers/detail/value_json.hpp>
#include <kindling/handlers/weight_average.hpp>

namespace kindling::trainer::detail {
namespace {

Preprocessing read_fitted(const std::string& text, const std::filesystem::path& origin, at::Device device,
                          const Registry& registry) {
  try {
    if (text.empty()) throw InputError("it is missing or empty");
    Preprocessing fitted = Preprocessing::parse(text, registry);
    fitted.task.device = device;
    return fitted;
  } catch (const InputError& error) {
    throw InputError(origin.string(), ": ", error.what());
  }
}

Recipe read_own_recipe(Document document, const std::filesystem::path& folder, const Task& task,
                       const Registry& registry) {
  // What only training needs may be of types that this program does not have.
  for (const char* unused : {"handlers=null", "schedule=null", "optimizer=null", "step=null"}) document.set(unused);
  if (std::filesystem::exists(folder / run_file::model_source))
    document.set("model.path=" + to_text((folder / run_file::model_source).string()));
  const Splits only_task{task, {}, {}, {}};
  return read_recipe(document, registry, &only_task);
}

Model make_trained_model(const Recipe& recipe, const Task& task, const NamedTensors& weights) {
  const auto restore_generators = c10::make_scope_exit([saved = save_generators()] { load_generators(saved); });
  Model model = recipe.model.use([&](const ModelChoice& choice) {
    Model made = choice.make(task);
    kindling::detail::load_saved(made, made.tensors(), weights);
    return made;
  });
  const c10::DeviceGuard on_device(task.device);
  model.to(task.device);
  return model;
}

Model mean_of(const std::vector<Model>& members) {
  const auto all = std::make_shared<torch::nn::Module>();
  for (size_t i = 0; i < members.size(); ++i) {
    if (members[i].module()) all->register_module(std::to_string(i), members[i].module());
  }
  const auto forward = [members](const Batch& batch) {
    at::Tensor sum = members.front()(batch);
    for (const Model& member : members | std::views::drop(1)) sum = sum.add(member(batch));
    return sum.div(std::ssize(members));
  };
  return {forward, all};
}

}  // namespace

struct TrainedRun::Files {
  Files(std::filesystem::path run_folder, const PredictorOptions& options) : folder(std::move(run_folder)) {
    if (std::error_code ignored; !std::filesystem::exists(folder / run_file::config, ignored))
      throw InputError(folder.string(), " is not a run's folder: it has no config.json");
    Document given;
    given.assign("data.encoding", options.encoding);
    if (options.checkpoint.empty()) {
      if (!std::filesystem::exists(folder / run_file::weights))
        throw InputError(
            folder.string(),
            " has no model.safetensors, as its run has not ended well; name a checkpoint with --checkpoint");
      weights = read_run_weights(folder);
    } else {
      take_checkpoint(options.checkpoint);
    }
    stored = StoredRun::open(folder, preprocessing, given);
    if (!options.encoding.empty() && !stored.config.value("data.encoding").is_null())
      stored.config.assign("data.encoding", options.encoding);
  }

  void take_checkpoint(std::filesystem::path file) {
    if (const auto in_run = folder / run_file::checkpoints / file;
        !std::filesystem::exists(file) && std::filesystem::exists(in_run))
      file = in_run;
    const StateDict objects = read_checkpoint(file).child("objects");
    const std::string average(WeightAverage::name);
    weights = objects.child(objects.contains(average) ? average : "model").tensors();
    if (std::error_code ignored;
        std::filesystem::equivalent(file.parent_path(), folder / run_file::refit / run_file::checkpoints, ignored))
      folder /= run_file::refit;
    preprocessing = preprocessing_of_checkpoints(folder);
  }

  std::filesystem::path folder;
  const char* preprocessing = run_file::preprocessing;
  NamedTensors weights;
  StoredRun stored;
};

TrainedRun::TrainedRun(const std::filesystem::path& folder, const PredictorOptions& options, const Registry& registry)
    : TrainedRun(runs_in(folder), options, registry) {}

TrainedRun::TrainedRun(const std::vector<std::filesystem::path>& runs, const PredictorOptions& options,
                       const Registry& registry)
    : TrainedRun(Files(runs.front(), options), options.device, registry) {
  if (runs.size() == 1) return;
  if (!options.checkpoint.empty())
    throw InputError("a checkpoint is of one run, so name that run's folder, such as ", runs.front().string());
  std::vector<Model> members{model};
  for (const std::filesystem::path& folder : runs | std::views::drop(1)) {
    const TrainedRun other(Files(folder, options), options.device, registry);
    if (other.fitted.reader->save() != fitted.reader->save() || other.fitted.task.outputs != fitted.task.outputs)
      throw InputError(folder.string(), " has another preprocessing than ", runs.front().string(),
                       ", so they cannot be averaged");
    members.push_back(other.model);
  }
  model = mean_of(members);
}

TrainedRun::TrainedRun(const Files& files, at::Device device, const Registry& registry)
    : fitted(read_fitted(files.stored.preprocessing, files.folder / files.preprocessing, device, registry)),
      recipe(read_own_recipe(files.stored.config, files.folder, fitted.task, registry)),
      model(make_trained_model(recipe, fitted.task, files.weights)),
      transform(recipe.images.value.for_evaluation(fitted.task)) {}

std::string origin_from(const Shards& file, int64_t row) {
  return row == 0 ? file.string() : c10::str(file.string(), ", from row ", row, " on");
}

Input TrainedRun::input_of(const Shards& shards) const {
  if (shards.empty()) throw InputError("no input is named");
  if (shards.paths().size() > 1 && !fitted.reader->takes_shards())
    throw InputError("this run reads one file or folder at a time, but ", shards.paths().size(), " are named");
  return Input::of(shards);
}

Dataset TrainedRun::checked(const Table& table) const {
  return conform(table, fitted.task, /*is_for_exported=*/recipe.model.value.form != nullptr);
}

Json TrainedRun::score(const std::function<void(const std::function<void(const Dataset&)>&)>& feed) const {
  if (!recipe.loss) throw InputError("this run has no loss, so it cannot be scored");
  Engine evaluator(evaluation_step(model, loss_for(*recipe.loss, fitted.task), {recipe.step.precision}),
                   {.exact = recipe.step.exact_replay});
  add_metrics(evaluator, recipe.metrics, fitted.task);
  evaluator.start();
  feed([&](const Dataset& rows) { for_each_batch(rows, [&](const Batch& batch) { evaluator.step(batch); }); });
  evaluator.finish();
  Json result;
  if (evaluator.iteration() == 0) return result;
  for (const std::string& name : evaluator.metric_names())
    result[name] = kindling::detail::as_json(kindling::detail::metric_or_nan(evaluator, name));
  return result;
}

void TrainedRun::for_each_batch(const Dataset& rows, const std::function<void(const Batch&)>& take) const {
  const Task& task = fitted.task;
  // Without targets, nothing tells which part of a prediction belongs to the padding.
  const bool cuts_padding = task.cuts_padding && task.has_targets;
  Loader loader(kindling::detail::without_whole_images(rows),
                {.batch_size = recipe.eval_batch_size,
                 .device = task.device,
                 .transform = transform,
                 .mask = cuts_padding ? task.mask : "",
                 .max_lengths = task.device.is_cpu() ? 0 : LoaderOptions().max_lengths});
  for (const Batch& batch : loader) take(batch);
}

}  // namespace kindling::trainer::detail
