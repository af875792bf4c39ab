#include <kindling/apps/trainer/sweep/settings.hpp>

#include <cmath>
#include <set>

#include <kindling/apps/trainer/config/recipe.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/random.hpp>

namespace kindling::trainer::detail {
namespace {

// A list of values, or else a range.
struct Parameter {
  // `share` is from 0 up to 1.
  [[nodiscard]] Json value_at(double share) const {
    if (!values.empty()) return values[static_cast<size_t>(share * static_cast<double>(values.size()))];
    const double end = is_whole ? max + 1 : max;
    const double value = is_logarithmic ? min * std::pow(end / min, share) : std::lerp(min, end, share);
    if (is_whole) return std::llround(std::min(std::floor(value), max));
    // Further digits would only make the tables hard to read.
    const double precision = (is_logarithmic ? std::min(value, max - min) : max - min) / 1000;
    const double scale = std::pow(10, std::clamp(-std::floor(std::log10(precision)), 0.0, 300.0));
    return std::clamp(std::round(value * scale) / scale, min, max);
  }

  std::string name;
  Json::array_t values{};
  double min = 0;
  double max = 0;
  bool is_logarithmic = false;
  bool is_whole = false;
};

class ParameterReader {
 public:
  ParameterReader(const Document& config, const Registry& registry) : config_(config), registry_(registry) {}

  // `--set sweep.parameters.optimizer.lr=...` makes objects within objects, and overrules the file's dotted key.
  void read(const Json& object, const std::string& parent = {}) {
    for (const auto& [name, given] : object.items()) {
      const std::string key = dotted(parent, name);
      const auto has_bound = [&](const char* bound) { return given.contains(bound) && given[bound].is_primitive(); };
      if (given.is_object() && !given.empty() && !has_bound("min") && !has_bound("max")) {
        read(given, key);
        continue;
      }
      if (key == "sweep" || key.starts_with("sweep.")) fail(key, "a sweep cannot vary its own keys");
      Parameter* earlier = kindling::detail::find_named(parameters, key);
      (earlier != nullptr ? *earlier : parameters.emplace_back()) =
          given.is_object() ? read_range(key, given) : read_list(key, given);
    }
  }

  template <class... Parts>
  [[noreturn]] void fail(const std::string& key, const Parts&... parts) const {
    throw InputError(config_.place("sweep.parameters." + key), ": ", parts...);
  }

  std::vector<Parameter> parameters;

 private:
  [[nodiscard]] Parameter read_list(const std::string& key, const Json& given) const {
    if (!given.is_array() || given.empty())
      fail(key, R"(expected a list of values, or a range such as {"min": 1, "max": 10}, but got )", to_text(given));
    for (auto value = given.begin(); value != given.end(); ++value) {
      if (std::find(given.begin(), value, *value) != value) fail(key, "the value ", to_text(*value), " is repeated");
    }
    return {key, given};
  }

  [[nodiscard]] Parameter read_range(const std::string& key, const Json& given) const {
    const std::vector<std::string> known{"min", "max", "scale"};
    for (const auto& item : given.items()) {
      if (std::ranges::count(known, item.key()) == 0)
        fail(key, "a range has no key \"", item.key(), "\"; ", kindling::detail::suggest(item.key(), known));
    }
    const Json min = given.value("min", Json());
    const Json max = given.value("max", Json());
    const Json scale = given.value("scale", Json("linear"));
    if (!min.is_number() || !max.is_number() || min >= max)
      fail(key, R"(a range needs the numbers "min" and "max", and "min" must be the smaller)");
    if (scale != "linear" && scale != "log") fail(key, R"("scale" is "linear" or "log", but got )", to_text(scale));
    if (scale == "log" && min <= 0) fail(key, R"(a range on the scale "log" must begin above 0)");
    return {key, {}, min, max, scale == "log", takes_whole_numbers(key, min, max)};
  }

  // The key's own type tells, so that a range from 0 to 1 suits a dropout, and one from 10 to 1e3 the epochs.
  [[nodiscard]] bool takes_whole_numbers(std::string key, const Json& min, const Json& max) const {
    try {
      Document probe = config_;
      probe.assign(key, min);
      std::ranges::replace(key, '.', '/');
      return read_recipe(probe, registry_).resolved.at(Json::json_pointer('/' + key)).is_number_integer();
    } catch (
        const std::exception&) {  // The key may depend on another parameter. If it is wrong, the trials will say so.
      return min.is_number_integer() && max.is_number_integer();
    }
  }

  const Document& config_;
  const Registry& registry_;
};

// The last parameter changes fastest.
std::vector<Json> grid_of(const std::vector<Parameter>& parameters) {
  std::vector<Json> settings{Json::object()};
  for (const Parameter& parameter : parameters) {
    std::vector<Json> longer;
    for (const Json& setting : settings) {
      for (const Json& value : parameter.values) longer.emplace_back(setting)[parameter.name] = value;
    }
    settings = std::move(longer);
  }
  return settings;
}

// No setting comes twice, so there are fewer if the parameters allow no more.
std::vector<Json> draws_of(const std::vector<Parameter>& parameters, int64_t count, uint64_t seed) {
  using kindling::detail::mix;
  std::vector<Json> settings;
  std::set<std::string> seen;
  for (int64_t draw = 0; std::ssize(settings) < count && draw < 100 * count; ++draw) {
    Json setting = Json::object();
    for (size_t i = 0; i < parameters.size(); ++i)
      setting[parameters[i].name] = parameters[i].value_at(kindling::detail::unit(mix(mix(seed, draw), i)));
    if (seen.insert(to_text(setting)).second) settings.push_back(std::move(setting));
  }
  return settings;
}

}  // namespace

std::vector<Json> trial_settings(const SweepOptions& options, const Document& config, const Registry& registry) {
  ParameterReader reader(config, registry);
  reader.read(options.parameters);
  double combinations = 1;
  for (const Parameter& parameter : reader.parameters) {
    if (parameter.values.empty() && !options.trials)
      reader.fail(parameter.name, "a range needs sweep.trials, the number of settings to draw");
    combinations *= parameter.values.empty() ? HUGE_VAL : static_cast<double>(parameter.values.size());
  }
  if (combinations <= static_cast<double>(options.trials.value_or(max_trials))) return grid_of(reader.parameters);
  if (!options.trials) {
    throw InputError(config.place("sweep.parameters"), ": the lists give more than ",
                     kindling::detail::with_commas(max_trials), " combinations; set sweep.trials to draw some of them");
  }
  const Json seed = config.root().value("seed", Json());
  return draws_of(reader.parameters, *options.trials, seed.is_number() ? seed.get<uint64_t>() : 0);
}

}  // namespace kindling::trainer::detail
