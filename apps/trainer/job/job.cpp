#include <kindling/apps/trainer/job/job.hpp>

#include <iostream>

#include <ATen/Context.h>
#include <ATen/ops/tensor.h>

#include <kindling/apps/trainer/console/standard_streams.hpp>
#include <kindling/apps/trainer/job/assembly.hpp>
#include <kindling/apps/trainer/job/compilation.hpp>
#include <kindling/apps/trainer/job/early_checks.hpp>
#include <kindling/apps/trainer/job/padding.hpp>
#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/apps/trainer/task/twins.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/detail/engine_parts.hpp>
#include <kindling/engine/device/device.hpp>
#include <kindling/engine/device/generators.hpp>
#include <kindling/engine/io/detail/atomic_file.hpp>
#include <kindling/engine/io/detail/input_file.hpp>
#include <kindling/engine/step/detail/choice.hpp>
#include <kindling/handlers/validation.hpp>
#include <kindling/metrics/regression.hpp>

namespace kindling::trainer::detail {
namespace {

at::Device set_up_process(const Recipe& recipe, const ProcessGroup& group) {
  const at::Device device = recipe.device.use([&](const std::string& name) { return choose_device(group, name); });
  set_up_arithmetic(recipe, group.local_size());
  at::manual_seed(recipe.seed);
  return device;
}

// The default loss and metrics depend on the data, so this reads the recipe again.
Splits load_data(Recipe& recipe, const Document& document, const Registry& registry, const JobOptions& options) {
  const at::Device device = set_up_process(recipe, *options.group);
  Splits splits = options.splits ? *options.splits
                                 : load_splits(recipe, options.stored ? options.stored->reader : nullptr,
                                               options.is_verbose && options.group->rank() == 0);
  splits.task.device = device;
  if (!options.splits && !options.stored) note_twins(splits);
  if (!options.splits && options.stored_config.empty() && !recipe.metrics.empty() && splits.validation.rows() == 0 &&
      splits.test.rows() == 0) {
    warn("\"metrics\" are for the validation data, and there is none; \"train.metrics\" are for the training batches");
  }
  recipe = read_recipe(document, registry, &splits);
  return splits;
}

std::map<std::string, std::string> settings_of(const Json& config) {
  std::map<std::string, std::string> settings = flattened(config);
  settings.erase("handlers");
  return settings;
}

// The built-in handlers that only print or write.
bool only_reports(std::string_view handler) {
  constexpr std::array<std::string_view, 8> types{"checkpoint", "csv",    "jsonl", "mlflow",
                                                  "progress",   "report", "table", "tensorboard"};
  return std::ranges::count(types, handler) > 0;
}

bool has_sign(const Metric* metric) {
  return dynamic_cast<const MeanError*>(metric) != nullptr || dynamic_cast<const FractionalBias*>(metric) != nullptr ||
         dynamic_cast<const MeanNormalizedBias*>(metric) != nullptr;
}

// Tensor-valued metrics and signed errors have no best direction. This goes by the values for the trial batch.
void mark_unranked(Engine& evaluator, std::map<std::string, std::optional<Goal>>& goals) {
  for (const auto& entry : kindling::detail::parts_of(evaluator).values.metrics) {
    try {
      if (!has_sign(entry.metric.get()) && evaluator.metric(entry.name).is_number()) continue;
    } catch (const InputError&) {
      continue;  // Those rows may not be among the ones that it scores.
    } catch (const EmptyMetric&) {
      continue;  // It may ignore just those.
    }
    for (const char* prefix : {"val/", "train/"}) {
      if (const auto found = goals.find(prefix + entry.name); found != goals.end()) found->second.reset();
    }
  }
}

}  // namespace

Job::Job(const Document& document, const Registry& registry, JobOptions options)
    : options_(std::move(options)),
      recipe_(read_recipe(document, registry)),
      data_(recipe_, load_data(recipe_, document, registry, options_)),
      learner_(recipe_, data_.task()),
      loader_(make_loader()),
      evaluator_(scoring_evaluator(learner_, recipe_, data_.task(),
                                   {.group = options_.group, .exact = recipe_.step.exact_replay})),
      trainer_(make_trainer()) {
  thaw_when_due(trainer_, learner_);
  attach_metrics();
  check_before_training();
  attach_handlers();
  identity_ = std::make_shared<RunIdentity>(recipe_.resolved, data_.splits(), recipe_.model.value.source_file);
  if (options_.on_loaded) options_.on_loaded();
  identity_->require_on_all(*options_.group);
  trainer_.track("run", identity_);
  // Or else every rank would draw the same dropout.
  if (const int rank = options_.group->rank(); rank > 0) at::manual_seed(kindling::detail::mix(recipe_.seed, rank));
  if (recipe_.compiled.value && !options_.is_to_compile) {
    recipe_.compiled.use([&](const auto& /*file*/) {
      Compilation(recipe_, learner_, device(), identity_->model_source()).adopt(document);
    });
  }
  const int64_t samples = std::min(recipe_.batch_size.value, data_.splits().train.rows());
  const int ranks = options_.group->size();
  planned_ = plan_step(trainer_, learner_, recipe_, (samples + ranks - 1) / ranks);
}

std::string Job::compile_plan() {
  return Compilation(recipe_, learner_, device(), identity_->model_source()).plan(*loader_.begin());
}

Loader Job::make_loader() {
  if (!data_.task().mask.empty() &&
      (options_.stored ? options_.stored->task.cuts_padding : may_cut_padding(model(), data_.splits()))) {
    // Only a replay is worth the padding that it takes to have few lengths.
    const bool may_replay = kindling::detail::expects_replay(model(), device(), recipe_.step.path);
    data_.cut_padding(may_replay ? LoaderOptions().max_lengths : 0);
  }
  return data_.training_loader();
}

Engine Job::make_trainer() const {
  EngineOptions options{.group = options_.group, .exact = recipe_.step.exact_replay};
  if (options_.check_sync) options.check_sync = SyncCheckOptions{.device = device()};
  return training_engine(learner_, recipe_, options);
}

void Job::attach_metrics() {
  if (recipe_.images.value.mixes() && !recipe_.train_metrics.empty())
    throw InputError(recipe_.train_metrics.front().place,
                     ": with mixup or cutmix, a training image has no one label to be scored by");
  for (const auto& [name, goal] : add_metrics(evaluator_, recipe_.metrics, data_.task())) {
    score_goals_["val/" + name] = goal;
  }
  if (validates()) goals_ = score_goals_;
  for (const auto& [name, goal] : add_metrics(trainer_, recipe_.train_metrics, data_.task()))
    goals_["train/" + name] = goal;
  if (validates()) trainer_.attach(Validation(evaluator_, data_.evaluation_loader(data_.splits().validation)));
  trainer_.attach(summary_);
}

void Job::check_before_training() {
  require_nonzero_targets(recipe_, data_.splits(), trainer_, evaluator_);
  recipe_.model.use(
      [&](const ModelChoice& /*made*/) { require_room_to_train(recipe_, model(), *learner_.optimizers[0], device()); });
  if (!recipe_.loss) return;  // Only the user's step knows what to do with a batch.
  try_one_batch();
  if (!options_.stored) {  // A stored run keeps its meaning.
    recipe_.images.use([&](const ImageKeys& keys) { keys.require_movable_targets(data_.splits()); });
    recipe_.model.use([&](const ModelChoice& /*made*/) { require_causal(model(), data_.splits()); });
    recipe_.data.use([&](const DataFactory& /*read*/) { require_known_padding(model(), data_.splits()); });
  }
  require_trainable_batches(recipe_, model(), loader_, options_.group->size());
  for (auto* goals : {&goals_, &score_goals_}) mark_unranked(evaluator_, *goals);
}

void Job::attach_handlers() {
  const auto run_with = [this](const OptimizerRef& optimizer) {
    return Run{trainer_,
               learner_.model,
               optimizer,
               data_.task(),
               options_.folder,
               goals_,
               settings_of(config()),
               validates() ? &evaluator_ : nullptr};
  };
  const Run run = run_with(learner_.optimizers[0]);
  for (const auto& handler : recipe_.handlers) {
    if (handler.name == "progress" && !options_.is_verbose) continue;
    if (!options_.is_trial || !only_reports(handler.name)) handler(run);
  }
  for (size_t i = 1; recipe_.has_schedule && i < learner_.optimizers.size(); ++i)
    recipe_.handlers.front()(run_with(learner_.optimizers[i]));
  const RunHandlers attached = handlers();
  for (Report* report : attached.reports) report->set_class_names(data_.task().targets.classes);
  selection_ = std::make_unique<Selection>(run, evaluator_, attached, summary_, recipe_.select, recipe_.usual_select);
  recipe_.resolved["train"]["select"] = selection_->rule();
}

// Shows now whether the model, the loss and the metrics fit the data.
void Job::try_one_batch() {
  const StateDict generators = save_generators();
  recipe_.model.use([&](const ModelChoice& choice) {
    const char* hint = recipe_.own_step.value ? R"(; if the model cannot be scored, set the loss to "none")" : "";
    const Dataset& rows = data_.splits().train;
    const at::Tensor trial = at::tensor(trial_rows(data_.splits(), /*has_unchecked_ids=*/choice.form != nullptr));
    try {
      evaluator_.run(data_.evaluation_loader(rows.select(trial)));
    } catch (const c10::Error& error) {
      throw InputError("the model does not fit the data: ", error.what_without_backtrace(), hint);
    } catch (const Error& error) {
      if (recipe_.data.name == "text" && std::string_view(error.what()).find("embedding") != std::string_view::npos)
        hint = "; either the tokenizer is not the model's own, or data.max_length is more than the model takes";
      throw InputError(error.what(), hint);  // Such as an input that the batch lacks.
    }
  });
  load_generators(generators);
}

void Job::tell(std::string_view line) const {
  if (options_.is_verbose && options_.group->rank() == 0) print_line(std::cerr, line);
}

std::string Job::preprocessing() const {
  return Preprocessing{data_.task(), data_.splits().reader, identity_->fingerprint()}.text();
}

void Job::write_inputs() const {
  using kindling::detail::write_file;
  // The config comes last, as a folder that has one counts as a run's.
  const auto has = [&](const char* name) { return std::filesystem::exists(options_.folder / name); };
  const bool has_two_fits = refits() || has(run_file::first_preprocessing);
  if (has_two_fits) write_file(options_.folder / run_file::first_preprocessing, preprocessing());
  if (!has_two_fits || !has(run_file::weights)) write_file(options_.folder / run_file::preprocessing, preprocessing());
  const std::filesystem::path& source = recipe_.model.value.source_file;
  if (std::error_code ignored; source.empty()) {
    std::filesystem::remove(options_.folder / run_file::model_source);  // A failed attempt may have had another model.
  } else if (!std::filesystem::equivalent(source, options_.folder / run_file::model_source, ignored)) {
    kindling::detail::AtomicFile copy(options_.folder / run_file::model_source);
    kindling::detail::InputFile(source).for_each_piece([&](std::string_view bytes) { copy.write(bytes); });
    copy.commit();
  }
  write_file(options_.folder / run_file::config, to_text(config(), 2) + '\n');
}

void Job::require_stored_inputs() const {
  if (!options_.stored_config.empty()) require_same_run(options_.stored_config, Json::parse(to_text(config())));
  if (!options_.stored) return;
  if (!options_.stored->describes(data_.splits()))
    throw InputError("the data has changed: it has other columns or labels");
  if (!identity_->fingerprint().matches(options_.stored->data)) throw InputError("the data has changed");
  const auto copy = options_.folder / run_file::model_source;
  if (!identity_->model_source().empty() && std::filesystem::exists(copy) &&
      checksum_of_file(copy) != identity_->model_source())
    throw InputError("the model's file has changed");
}

}  // namespace kindling::trainer::detail
