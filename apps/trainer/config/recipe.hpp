#pragma once

#include <optional>
#include <string>
#include <vector>

#include <kindling/apps/trainer/config/document.hpp>
#include <kindling/apps/trainer/config/starting_weights.hpp>
#include <kindling/apps/trainer/registry.hpp>
#include <kindling/apps/trainer/task/image_transforms.hpp>
#include <kindling/apps/trainer/task/objective.hpp>
#include <kindling/engine/data/loader.hpp>
#include <kindling/engine/step/steps.hpp>

namespace kindling::trainer::detail {

/// Something that the config chose, and where it did.
template <class T>
struct Chosen {
  T value{};
  std::string place{};
  std::string name{};

  /// Does `work` with the value, and puts the place before any complaint about it.
  template <class Work>
  auto use(const Work& work) const {  // NOLINT(modernize-use-nodiscard): the work may return nothing.
    try {
      return work(value);
    } catch (const InputError& error) {
      throw InputError(place, ": ", error.what());
    }
  }
  /// Calls a factory in that way.
  template <class... Arguments>
  auto operator()(const Arguments&... arguments) const {
    return use([&](const T& factory) { return factory(arguments...); });
  }
};

/// A config, read and checked as far as that goes without its data.
struct Recipe {
  uint64_t seed = 0;
  Chosen<std::string> device;
  std::optional<int64_t> threads;
  GroupOptions group;
  bool tf32 = false;
  bool cudnn_autotune = true;
  bool deterministic = false;

  Chosen<DataFactory> data;
  Chosen<ImageKeys> images;
  Chosen<ModelChoice> model;
  /// Loads and freezes weights.
  std::function<StartingWeights(const Model&)> starting_weights;
  /// Nothing if the config leaves it to the data, which is yet to be read, or if it `has_no_loss`.
  std::optional<LossChoice> loss;
  bool has_no_loss = false;
  Chosen<ClassOptions> classes;
  Chosen<OptimizerFactory> optimizer;
  /// Its value is null for the supervised step.
  Chosen<StepFactory> own_step;

  Limits limits;
  Chosen<int64_t> batch_size;
  int64_t eval_batch_size = 0;
  bool shuffle = true;
  bool shuffles_blocks = true;
  bool drop_last = false;
  SupervisedOptions step;
  std::string step_place;
  Chosen<std::optional<std::filesystem::path>> compiled;
  Chosen<bool> recompute;
  Placement placement = Placement::automatic;

  /// "last", or a metric's logged name.
  Chosen<std::optional<std::string>> select;
  /// What is selected by, if neither that nor early stopping says.
  std::string usual_select = "last";
  bool refit = false;

  std::vector<Chosen<MetricFactory>> train_metrics;
  std::vector<Chosen<MetricFactory>> metrics;
  /// The schedule, if there is one, and the handlers that are enabled.
  std::vector<Chosen<HandlerFactory>> handlers;
  bool has_schedule = false;

  /// The config with every default filled in.
  Json resolved;
};

/// Some defaults depend on the task and on the number of training rows, so the config is read again once there is
/// `data`.
Recipe read_recipe(const Document& document, const Registry& registry, const Splits* data = nullptr);

/// The choices of "train.step".
const std::vector<std::pair<std::string, StepPath>>& step_paths();

/// Whether a value of the config names a validation metric.
bool is_validation_metric(const Json& name);
/// Whether a resolved schedule or handler decides something by a validation metric.
bool follows_validation(const Json& part);

Json recipe_schema(const Registry& registry);

}  // namespace kindling::trainer::detail
