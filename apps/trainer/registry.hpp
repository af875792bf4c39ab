#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <kindling/apps/trainer/data.hpp>
#include <kindling/apps/trainer/section.hpp>
#include <kindling/apps/trainer/trainer.hpp>
#include <kindling/engine/base/loss.hpp>
#include <kindling/engine/device/precision.hpp>
#include <kindling/engine/engine.hpp>

namespace kindling::trainer {

/// A run that is assembled and has not begun, for schedules and handlers to attach to.
struct Run {
  Engine& trainer;
  const Model& model;
  /// The optimizer. If a step of your own has several optimizers, this is the first.
  const OptimizerRef& optimizer;
  const Task& task;
  /// The run's folder. It does not exist until the run starts, and `kindling check` never creates it.
  std::filesystem::path folder;
  /// The values that each epoch logs, such as "val/loss", and whether lower or higher is better for each. Tensor-valued
  /// metrics and signed errors have no best direction.
  std::map<std::string, std::optional<Goal>> goals;
  /// The config as text, under dotted keys and without its handlers, for experiment trackers.
  std::map<std::string, std::string> settings{};
  /// The engine that validates. Null if there is no validation data.
  Engine* evaluator = nullptr;
};

struct LossChoice {
  /// Null for the loss that the model returns.
  LossFunction function;
  /// How the targets are to be read.
  TaskKind kind = TaskKind::regression;
  /// Set if the loss supports class weights. It returns the same loss with those weights, which are `[classes]`, or
  /// `[2, targets]` for a binary task.
  std::function<LossFunction(at::Tensor weights)> weighted{};
};

using ModelFactory = std::function<Model(const Task&)>;

/// What a model type returns after it has read its keys. Most types need only the factory.
struct ModelChoice {
  ModelChoice() = default;
  template <std::convertible_to<ModelFactory> Factory>
  ModelChoice(Factory factory) : make(std::move(factory)) {}

  ModelFactory make;
  /// Whether "input" is columns of row numbers, for embeddings. They come as int64, and the default loss is mse.
  bool takes_ids = false;
  /// The file that the model's key "path" names, if the model cannot be built without it. The run's folder gets a copy.
  std::filesystem::path source_file{};
  /// Set only for the type "exported". It describes the model's inputs and outputs, so that the data can be adapted.
  std::function<kindling::detail::ExportedForm()> form{};
  /// Whether each category of a table comes as one input that holds an id. `Task::category_rows` describes the ids.
  bool embeds_categories = false;
  /// If set, it returns a config as JSON text, which supplies defaults for the keys that the user has not set. It is
  /// first called before the data is read, with an empty task and no rows.
  std::function<std::string(const Task& task, int64_t training_rows, int64_t validation_rows)> defaults{};
  /// Whether `train.refit` is on by default where a share of under a million rows is held out for validation. The
  /// refit's epochs are then the geometric mean of those that the first fit has selected and has trained.
  bool refits = false;
};

/// What a step of your own is made from.
struct StepParts {
  Model model;
  /// The config's loss. It is null if the loss is "none" or "model".
  LossFunction loss;
  Task task;
  /// The config's precision. Pass it to an `Autocast` around each forward pass.
  Precision precision;
  /// Makes the config's optimizer for these parameters, with its schedule, accumulation and clipping. The result takes
  /// a batch's mean loss, as an `Update` does. Call it once for each optimizer, before the step is returned.
  std::function<std::function<void(const at::Tensor& loss)>(const NamedTensors& parameters)> make_update;
};

/// Returns the step, whose output must have "loss". Checkpoints hold the model and the optimizers, so keep any other
/// state in the model's buffers.
using StepFactory = std::function<std::function<Output(const Batch&)>(const StepParts&)>;

using OptimizerFactory = std::function<OptimizerRef(const NamedTensors& parameters)>;
using MetricFactory = std::function<std::shared_ptr<Metric>(const Task&)>;
using HandlerFactory = std::function<void(const Run&)>;

/// The types that one part of the config can have. Each comes with a function that reads its keys.
template <class Product>
class Catalogue {
 public:
  using Reader = std::function<Product(Section&)>;

  /// Replaces a type of the same name.
  void add(const std::string& type, std::string summary, Reader reader) {
    std::erase_if(types_, [&](const PartType& known) { return known.name == type; });
    types_.push_back({type, std::move(summary)});
    readers_[type] = std::move(reader);
  }

  [[nodiscard]] const std::vector<PartType>& types() const noexcept { return types_; }
  [[nodiscard]] Product read(const std::string& type, Section& section) const { return readers_.at(type)(section); }

 private:
  std::vector<PartType> types_;
  std::map<std::string, Reader> readers_;
};

/// All that a config can name. It starts with the built-in types; add your own, and pass it to `trainer::main`.
struct Registry {
  Registry();

  Catalogue<DataFactory> data;
  Catalogue<ModelChoice> models;
  Catalogue<LossChoice> losses;
  Catalogue<OptimizerFactory> optimizers;
  Catalogue<HandlerFactory> schedules;
  Catalogue<MetricFactory> metrics;
  Catalogue<HandlerFactory> handlers;
  Catalogue<StepFactory> steps;
  /// For each `InputReader::type`, a function that rebuilds the reader from its saved form.
  std::map<std::string, std::function<std::shared_ptr<const InputReader>(const nlohmann::json&)>> readers;
};

}  // namespace kindling::trainer
