#include <kindling/apps/trainer/detail/sweep/plan.hpp>

#include <kindling/apps/trainer/detail/sweep/settings.hpp>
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

bool is_validation_metric(const Json& name) { return name.is_string() && name.get<std::string>().starts_with("val/"); }

// A schedule or a handler. Those that stop or slow down a run follow the validation loss by default.
bool follows_validation(const Json& part) {
  if (!part.is_object() || part.value("enabled", Json()) == false) return false;
  const Json metric = part.value("metric", Json());
  return is_validation_metric(metric) ||
         (metric.is_null() && (part["type"] == "early_stopping" || part["type"] == "plateau"));
}

// If the test rows were others in each trial, then all rows would take part in the choice.
void require_fixed_test_rows(const Json& setting, const Json& data) {
  const Json share = data.value("test", Json());
  if (!share.is_number() || share == 0) return;
  for (const char* key : {"seed", "data.test", "data.split", "data.split_column"}) {
    if (setting.contains(key))
      throw InputError(key,
                       " decides which rows are the test rows, so it can be swept only if data.test is 0 or a file");
  }
}

}  // namespace

SweepPlan::SweepPlan(const Document& config, const Registry& registry)
    : config_(config),
      registry_(&registry),
      options_(read_sweep_options(config)),
      settings_(trial_settings(options_, config, registry)) {
  if (options_.folds > 0 && settings_.front().contains("data.validation"))
    throw InputError(place("parameters.data.validation"), ": with folds, data.validation is unused");
}

Document SweepPlan::config_of(size_t trial) const {
  Document config = config_;
  // In this order "optimizer" comes before "optimizer.lr", which it would otherwise replace.
  for (const auto& [key, value] : settings_[trial].get<std::map<std::string, Json>>()) config.assign(key, value);
  // The number of threads changes the rounding, so it must not depend on the machine or on the number of workers.
  if (config.root().value("threads", Json("auto")) == "auto") config.assign("threads", 1);
  if (options_.folds > 0 && read_recipe(config, *registry_).resolved["data"].contains("validation"))
    config.assign("data.validation", 0);
  return config;
}

Document SweepPlan::final_config_of(size_t trial) const {
  Document config = config_of(trial);
  if (const double share = own_validation(read_recipe(config, *registry_)); options_.folds > 0 && share > 0)
    config.assign("data.validation", share);
  return config;
}

void SweepPlan::for_each_recipe(const std::function<void(const Recipe&)>& take) const {
  for (size_t trial = 0; trial < settings_.size(); ++trial) {
    try {
      const Recipe recipe = read_recipe(config_of(trial), *registry_);
      require_fixed_test_rows(settings_[trial], recipe.resolved["data"]);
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
