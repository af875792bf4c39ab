#include <kindling/apps/trainer/detail/job.hpp>

#include <ATen/Context.h>
#include <ATen/ops/arange.h>

#include <kindling/apps/trainer/detail/assembly.hpp>
#include <kindling/apps/trainer/detail/built_in.hpp>
#include <kindling/apps/trainer/detail/early_checks.hpp>
#include <kindling/apps/trainer/detail/preprocessing.hpp>
#include <kindling/apps/trainer/detail/run_folder.hpp>
#include <kindling/engine/detail/names.hpp>
#include <kindling/engine/device/device.hpp>
#include <kindling/engine/device/generators.hpp>
#include <kindling/engine/io/detail/atomic_file.hpp>
#include <kindling/engine/io/detail/input_file.hpp>
#include <kindling/handlers/early_stopping.hpp>
#include <kindling/handlers/report.hpp>
#include <kindling/handlers/validation.hpp>
#include <kindling/handlers/weight_average.hpp>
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
Splits load_data(Recipe& recipe, const Document& document, const Registry& registry, at::Device device,
                 const std::optional<Preprocessing>& stored) {
  Splits splits = load_splits(recipe, stored ? stored->reader : nullptr);
  splits.task.device = device;
  if (!recipe.metrics.empty() && splits.validation.rows() == 0 && splits.test.rows() == 0) {
    warn("\"metrics\" are for the validation data, and there is none; \"train.metrics\" are for the training batches");
  }
  recipe = read_recipe(document, registry, splits.task.kind, splits.train.rows());
  return splits;
}

// The weights are drawn on the CPU, so that a seed gives the same ones on every device.
Model make_model(const Recipe& recipe, const Task& task, std::vector<std::string>& notes) {
  try {
    Model model = recipe.model.use([&](const ModelChoice& choice) { return choice.make(task); });
    notes = recipe.starting_weights(model);
    model.to(task.device);
    return model;
  } catch (const c10::Error& error) {
    // Only the allocators of accelerators throw an error of their own type.
    const bool is_full = dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
                         error.msg().find("DefaultCPUAllocator") != std::string::npos;
    if (!is_full) throw;
    throw InputError(recipe.model.place, ": the model is too large: there is not enough memory for its weights");
  }
}

// A user's handler may run the evaluator on rows of its own, which have only the standardized targets.
struct ScoringStep {
  void attach(Engine& engine) { step.attach(engine); }
  Output operator()(const Batch& batch) {
    using kindling::detail::raw_target;
    Output output = step(batch);
    if (is_standardized && batch.size() > 0 && batch.find(raw_target) == nullptr)
      output.set({raw_target, unstandardize(batch["target"])});
    return output;
  }

  EvaluationStep step;
  bool is_standardized;
  std::function<at::Tensor(const at::Tensor&)> unstandardize;
};

std::map<std::string, std::string> settings_of(const Json& config, const std::string& parent = {}) {
  std::map<std::string, std::string> settings;
  for (const auto& [name, value] : config.items()) {
    const std::string key = dotted(parent, name);
    if (value.is_object()) {
      settings.merge(settings_of(value, key));
    } else if (!value.is_null() && key != "handlers") {
      settings[key] = value.is_string() ? value.get<std::string>() : to_text(value);
    }
  }
  return settings;
}

// Takes the goal from tensors and from errors with a sign. It goes by the evaluator's values for its trial batch.
void mark_unranked(Engine& evaluator, std::map<std::string, std::optional<Goal>>& goals) {
  for (const auto& entry : kindling::detail::metrics_of(evaluator).metrics) {
    try {
      const bool has_sign = dynamic_cast<const MeanError*>(entry.metric.get()) != nullptr;
      if (!has_sign && evaluator.metric(entry.name).is_number()) continue;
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
      device_(set_up_process(recipe_, *options_.group)),
      splits_(load_data(recipe_, document, registry, device_, options_.stored)),
      transforms_(recipe_.transforms(splits_.task)),
      model_(make_model(recipe_, splits_.task, model_notes_)),
      loss_(
          recipe_.classes.use([&](const ClassOptions& /*settled*/) { return loss_for(*recipe_.loss, splits_.task); })),
      optimizer_(recipe_.optimizer(model_.parameters())),
      loader_(recipe_.batch_size.use([&](int64_t size) {
        return Loader(splits_.train, {.batch_size = size,
                                      .shuffle = recipe_.shuffle,
                                      .seed = recipe_.seed,
                                      .drop_last = recipe_.drop_last,
                                      .device = device_,
                                      .transform = transforms_.train,
                                      .placement = recipe_.placement});
      })),
      evaluator_(ScoringStep{evaluation_step(model_, loss_, {recipe_.step.precision}),
                             !splits_.task.targets.scales.empty(), to_own_units(splits_.task)},
                 {.group = options_.group}),
      trainer_(
          supervised_step(model_, optimizer_, loss_, recipe_.step),
          {.group = options_.group,
           .check_sync = options_.check_sync ? std::optional(SyncCheckOptions{.device = device_}) : std::nullopt}) {
  const bool validates = splits_.validation.rows() > 0;
  for (const auto& [name, goal] : add_metrics(evaluator_, recipe_.metrics, splits_.task)) {
    if (validates) goals_["val/" + name] = goal;
  }
  for (const auto& [name, goal] : add_metrics(trainer_, recipe_.train_metrics, splits_.task))
    goals_["train/" + name] = goal;
  if (validates) trainer_.attach(Validation(evaluator_, evaluation_loader(splits_.validation)));
  trainer_.attach(summary_);
  require_nonzero_targets(recipe_, splits_, trainer_, evaluator_);
  recipe_.model.use([&](const ModelChoice& /*made*/) { require_room_to_train(recipe_, model_, *optimizer_, device_); });
  try_one_batch();
  require_trainable_batches(recipe_, model_, loader_, options_.group->size());
  mark_unranked(evaluator_, goals_);
  const Run run{trainer_,
                model_,
                optimizer_,
                splits_.task,
                options_.folder,
                goals_,
                settings_of(config()),
                validates ? &evaluator_ : nullptr};
  for (const auto& handler : recipe_.handlers) handler(run);
  for (Report* report : trainer_.attached<Report>()) report->set_class_names(splits_.task.targets.classes);
  arrange_selection(run);
  identity_ = std::make_shared<RunIdentity>(recipe_.resolved, splits_, recipe_.model.value.source_file);
  identity_->require_on_all(*options_.group);
  trainer_.track("run", identity_);
  // Or else every rank would draw the same dropout.
  if (const int rank = options_.group->rank(); rank > 0) at::manual_seed(kindling::detail::mix(recipe_.seed, rank));
  planned_ = Chosen<SupervisedOptions>{recipe_.step, recipe_.step_place}.use([&](const SupervisedOptions& step) {
    return kindling::detail::choose_step_path(trainer_, model_, loss_, *trainer_.attached<Update>().front(), step)
        .report;
  });
}

Loader Job::evaluation_loader(const Dataset& data) const {
  return Loader(data, {.batch_size = recipe_.eval_batch_size,
                       .device = device_,
                       .transform = transforms_.evaluation,
                       .placement = recipe_.placement});
}

void Job::arrange_selection(const Run& run) {
  weights_ = model_.tensors();
  if (const auto averages = trainer_.attached<WeightAverage>(); !averages.empty()) {
    weights_ = averages.front()->weights();
    validates_average_ = averages.front()->use_in(evaluator_);
  }
  const auto stoppers = trainer_.attached<EarlyStopping>();
  const auto stops_by = stoppers.empty() ? std::nullopt : std::optional(stoppers.front()->monitor().options());
  const std::string name = recipe_.select.value.value_or(stops_by ? logged_name(run, *stops_by) : "last");
  recipe_.resolved["train"]["select"] = name;
  if (name == "last") return;
  MonitorOptions monitor = recipe_.select.use([&](const auto& /*given*/) { return monitor_of(run, name); });
  if (stops_by && stops_by->metric == monitor.metric) monitor.goal = stops_by->goal;
  for (Report* report : trainer_.attached<Report>()) report->set_monitor({name, monitor.goal});
  best_ = std::make_shared<BestWeights>(monitor, weights_);
  trainer_.attach(best_);
  summary_.follow(best_);
}

// Shows now whether the model, the loss and the metrics fit the data.
void Job::try_one_batch() {
  const StateDict generators = save_generators();
  recipe_.model.use([&](const ModelChoice& /*made*/) {
    const at::Tensor first_rows = at::arange(std::min<int64_t>(2, splits_.train.rows()), at::kLong);
    try {
      evaluator_.run(evaluation_loader(splits_.train.select(first_rows)));
    } catch (const c10::Error& error) {
      throw InputError("the model does not fit the data: ", error.what_without_backtrace());
    }
  });
  load_generators(generators);
}

void Job::write_inputs() const {
  using kindling::detail::write_file;
  // The config comes last, as a folder that has one counts as a run's.
  write_file(options_.folder / run_file::preprocessing,
             Preprocessing{splits_.task, splits_.reader, identity_->fingerprint()}.text());
  if (const auto& source = recipe_.model.value.source_file; !source.empty()) {
    write_file(options_.folder / run_file::model_source,
               kindling::detail::InputFile(source).read_rest(kindling::detail::most_tensor_bytes));
  } else {
    std::filesystem::remove(options_.folder / run_file::model_source);  // A failed attempt may have had another model.
  }
  write_file(options_.folder / run_file::config, to_text(config(), 2) + '\n');
}

void Job::require_stored_inputs() const {
  if (!options_.stored) return;
  if (!options_.stored->describes(splits_)) throw InputError("the data has changed: it has other columns or labels");
  if (!identity_->fingerprint().matches(options_.stored->data)) throw InputError("the data has changed");
  const auto copy = options_.folder / run_file::model_source;
  if (!identity_->model_source().empty() && std::filesystem::exists(copy) &&
      checksum_of_file(copy) != identity_->model_source())
    throw InputError("the model's file has changed");
}

std::optional<int64_t> Job::restore_best() {
  if (!best_ || !best_->stamp()) return std::nullopt;
  model_.tensors().copy_from(best_->weights());
  return best_->stamp()->epoch;
}

void Job::settle_weights() {
  validates_average_.remove();
  const bool is_last = !restore_best();
  if (is_last) model_.tensors().copy_from(weights_);
  const bool is_within_epoch = trainer_.epoch() != summary_.selected_epoch() && trainer_.state().epoch_iteration > 0;
  if (is_last && is_within_epoch) summary_.select_open_epoch(trainer_);
  if (trainer_.state().status == Status::interrupted) return;

  if (is_last && is_within_epoch) score(splits_.validation, "val/");
  score(splits_.test, "test/");
  if (const Json loss = summary()["metrics"]["val/loss"]; is_last && loss.is_number()) {
    if (const std::string better = summary_.better_epoch(loss.get<double>()); !better.empty())
      warn("the last epoch is exported, with " + better);
  }
}

void Job::score(const Dataset& data, const std::string& prefix) {
  if (data.rows() == 0) return;
  std::vector<at::Tensor> exported;
  for (const auto& each : model_.tensors()) exported.push_back(each.tensor);
  options_.group->broadcast(exported);
  evaluator_.run(evaluation_loader(data));
  add_metrics_of(evaluator_, prefix, final_scores_);
}

}  // namespace kindling::trainer::detail
