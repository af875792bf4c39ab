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
  /// If a step of your own has several, the first.
  const OptimizerRef& optimizer;
  const Task& task;
  /// It does not exist until the run starts, and under `kindling check` never does.
  std::filesystem::path folder;
  /// The values that each epoch logs, such as "val/loss", and which way each gets better. A tensor, or an error with a
  /// sign, has no such way.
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
  /// If it takes class weights: the same loss with those, as `[classes]` or for a binary task `[2, targets]`.
  std::function<LossFunction(at::Tensor weights)> weighted{};
};

using ModelFactory = std::function<Model(const Task&)>;

/// Usually just a factory.
struct ModelChoice {
  ModelChoice() = default;
  template <std::convertible_to<ModelFactory> Factory>
  ModelChoice(Factory factory) : make(std::move(factory)) {}

  ModelFactory make;
  /// Whether "input" is columns of row numbers, for embeddings. They come as int64, and the default loss is mse.
  bool takes_ids = false;
  /// The file under the model's key "path", if it cannot be made without it. The run's folder gets a copy.
  std::filesystem::path source_file{};
  /// Null but for the type "exported", to which the data is fitted.
  std::function<kindling::detail::ExportedForm()> form{};
  /// Whether a table's categories come as ids among its numbers, which `Task::category_rows` then describes.
  bool embeds_categories = false;
  /// If set, it returns a config, as JSON text, whose keys hold wherever the user's config is silent. It is first
  /// called before the data is read, with an empty task and no rows.
  std::function<std::string(const Task& task, int64_t training_rows, int64_t validation_rows)> defaults{};
};

/// What a step of your own is made from.
struct StepParts {
  Model model;
  /// The config's. It is null if that is "none" or "model".
  LossFunction loss;
  Task task;
  /// The config's, for an `Autocast` around each forward pass.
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
  /// By their `type`: what makes each kind of InputReader from its saved form.
  std::map<std::string, std::function<std::shared_ptr<const InputReader>(const nlohmann::json&)>> readers;
};

}  // namespace kindling::trainer
