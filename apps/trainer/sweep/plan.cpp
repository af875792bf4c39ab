#include <kindling/apps/trainer/sweep/plan.hpp>

#include <map>

#include <kindling/apps/trainer/run_folder/stored_run.hpp>
#include <kindling/apps/trainer/sweep/settings.hpp>
#include <kindling/engine/base/detail/names.hpp>

namespace kindling::trainer::detail {
namespace {

SweepOptions read_sweep_options(const Document& config) {
  if (!config.root().contains("sweep")) {
    throw InputError(config.place(""), R"(: the config has no section "sweep", such as )",
                     R"("sweep": {"folds": 5, "parameters": {"optimizer.lr": [0.001, 0.01]}})");
  }
  SweepOptions options;
  read_root(config.only("sweep"), [&](Section& root) { options = sweep_keys(root); });
  return options;
}

// What decides which rows are the test rows, by key. If they were others in each trial, then all rows would take part
// in the choice.
std::map<std::string, Json> test_row_keys(const Recipe& recipe) {
  const Json& data = recipe.resolved["data"];
  const Json share = data.value("test", Json());
  std::map<std::string, Json> keys{{"data.test", share.is_number() ? share : Json(0)}};
  if (keys["data.test"] == 0) return keys;
  keys["seed"] = recipe.seed;
  for (const std::string key : {"split", "split_column", "target", "missing", "label_case", "user", "item"})
    keys["data." + key] = data.value(key, Json());
  // Rows are stratified if the target is taken as classes.
  if (keys["data.split"] != "auto" && keys["data.split"] != "shuffled") return keys;
  keys["loss"] = recipe.loss ? Json(recipe.loss->kind == TaskKind::regression) : Json();
  for (const std::string key : {"numeric", "categorical"}) {
    const Json names = data.value(key, Json::array());
    keys["data." + key] = std::ranges::find_first_of(names, keys["data.target"]) != names.end();
  }
  return keys;
}

void require_same_test_rows(const Recipe& first, const Recipe& other) {
  std::map<std::string, Json> theirs = test_row_keys(other);
  for (const auto& [key, value] : test_row_keys(first)) {
    if (theirs[key] != value && (key == "data.test" || theirs["data.test"] != 0))
      throw InputError(key,
                       " decides which rows are the test rows, so it can be swept only if data.test is 0 or a file");
  }
}

// What decides how rows become a model's inputs, and what its outputs mean. With folds, a run is fitted to all rows.
std::map<std::string, std::string> preprocessing_keys(const Recipe& recipe, bool has_folds) {
  Json data = recipe.resolved["data"];
  data.erase("augment");
  std::map<std::string, std::string> keys = flattened(data, "data");
  const ModelChoice& model = recipe.model.value;
  keys["model"] = c10::str(model.embeds_categories, model.takes_ids, model.refits, model.source_file);
  keys["loss"] = recipe.loss ? std::to_string(static_cast<int>(recipe.loss->kind)) : "";
  keys["train.refit"] = to_text(recipe.resolved["train"]["refit"]);
  const bool holds_out = !has_folds || own_validation(recipe) > 0;
  keys["choice of epoch"] = c10::str(holds_out);
  keys["seed"] = holds_out ? std::to_string(recipe.seed) : "";
  return keys;
}

void require_same_preprocessing(const Recipe& first, const Recipe& other, bool has_folds) {
  auto mine = preprocessing_keys(first, has_folds);
  auto theirs = preprocessing_keys(other, has_folds);
  for (const auto& keys : {mine, theirs}) {
    for (const auto& each : keys) {
      if (mine[each.first] != theirs[each.first])
        throw InputError("its ", each.first,
                         " gives it another preprocessing than the first trial has, so sweep.average cannot join them");
    }
  }
}

}  // namespace

SweepPlan::SweepPlan(const Document& config, const Registry& registry, const Json& stored_config)
    : config_(config),
      registry_(&registry),
      options_(read_sweep_options(config)),
      settings_(trial_settings(options_, config, registry)),
      stored_config_(stored_config),
      has_older_defaults_(!stored_config.is_null() && has_older_defaults(stored_config)) {
  if (options_.folds > 0 && settings_.front().contains("data.validation"))
    throw InputError(place("parameters.data.validation"), ": with folds, data.validation is unused");
}

Document SweepPlan::config_of(size_t trial) const {
  Document config = config_;
  // In this order "optimizer" comes before "optimizer.lr", which it would otherwise replace.
  for (const auto& [key, value] : settings_[trial].get<std::map<std::string, Json>>()) config.assign(key, value);
  if (!stored_config_.is_null()) keep_arithmetic(config, stored_config_);
  // The number of threads changes the rounding, so it must not depend on the machine or on the number of workers.
  if (config.root().value("threads", Json("auto")) == "auto") config.assign("threads", 1);
  if (!has_older_defaults_ && options_.folds == 0) return config;
  if (has_older_defaults_) take_older_defaults(config);
  const Recipe recipe = read_recipe(config, *registry_);
  if (options_.folds > 0 && recipe.resolved["data"].contains("validation")) config.assign("data.validation", 0);
  const bool is_asked =
      recipe.select.value || kindling::detail::find_named(recipe.handlers, "early_stopping") != nullptr;
  if (!is_asked && (options_.folds > 0 || recipe.model.name != "tabular")) config.assign("train.select", "last");
  return config;
}

Document SweepPlan::final_config_of(size_t trial) const {
  Document config = config_of(trial);
  if (const double share = own_validation(read_recipe(config, *registry_)); options_.folds > 0 && share > 0)
    config.assign("data.validation", share);
  return config;
}

void SweepPlan::for_each_recipe(const std::function<void(const Recipe&)>& take) const {
  std::optional<Recipe> first;
  for (size_t trial = 0; trial < settings_.size(); ++trial) {
    try {
      const Recipe recipe = read_recipe(config_of(trial), *registry_);
      if (!first) first = recipe;
      require_same_test_rows(*first, recipe);
      if (options_.average > 1) require_same_preprocessing(*first, recipe, options_.folds > 0);
      take(recipe);
    } catch (const InputError& error) {
      throw InputError(name_of(trial), ": ", error.what());
    }
  }
}

std::string SweepPlan::name_of(size_t trial) const {
  std::vector<std::string> values;
  for (const auto& [key, value] : settings_[trial].items()) values.push_back(key + '=' + plain_text(value));
  return c10::str("trial ", trial + 1, values.empty() ? "" : " (" + kindling::detail::join(values) + ')');
}

std::string SweepPlan::outline() const {
  const std::string trials = kindling::detail::counted(std::ssize(settings_), "trial");
  return options_.folds > 0 ? c10::str(trials, " on ", options_.folds, " folds") : trials;
}

double own_validation(const Recipe& recipe) {
  const Json& config = recipe.resolved;
  const bool decides = is_validation_metric(config["train"]["select"]) || follows_validation(config["schedule"]) ||
                       std::ranges::any_of(config["handlers"], follows_validation);
  return decides ? 0.15 : 0;
}

}  // namespace kindling::trainer::detail
