#include <kindling/apps/trainer/run_folder/run_identity.hpp>

#include <algorithm>
#include <set>

#include <kindling/apps/trainer/run_folder/stored_run.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/io/checkpoint_file.hpp>
#include <kindling/engine/io/detail/checksum.hpp>
#include <kindling/engine/io/detail/input_file.hpp>

namespace kindling::trainer::detail {
namespace {

bool may_change(const std::string& key) {
  static const std::set<std::string> keys{"data.encoding",
                                          "device",
                                          "distributed",
                                          "threads",
                                          "tf32",
                                          "cudnn_autotune",
                                          "deterministic",
                                          "train.epochs",
                                          "train.iterations",
                                          "train.refit",
                                          "train.step",
                                          "train.compiled",
                                          "train.recompute",
                                          "train.exact_replay",
                                          "train.eval_batch_size",
                                          "handlers",
                                          "train.placement",
                                          "model.renames",
                                          "model.skip_passes"};
  return keys.contains(key);
}

// Files may have moved. What is in them is compared apart.
bool are_paths(const Json& value) { return !value.is_object() && !absolute_paths_in(value).empty(); }

void require_same(const Json& before, const Json& now, const std::string& key) {
  if (may_change(key) || before == now || ((before.is_string() || before.is_array()) && are_paths(now))) return;
  if (key == "data.text" && now == Json::array({before})) return;  // Older runs have stored one name.
  if (key == "model.weights" && now.is_null()) return;             // Their file may be gone.
  // A key that only one side has comes from another release, unless the keys are the user's own labels.
  if (before.is_object() && now.is_object() && key != "classes.weights") {
    for (const auto& [name, value] : now.items()) {
      if (before.contains(name)) require_same(before[name], value, dotted(key, name));
    }
  } else if (before.is_array() && now.is_array() && before.size() == now.size() && before.front().is_object()) {
    for (size_t i = 0; i < now.size(); ++i) require_same(before[i], now[i], dotted(key, std::to_string(i)));
  } else if (key == "train.select") {
    throw InputError("the run has selected its weights by ", to_text(before), " so far, and would now by ",
                     to_text(now), "; set train.select to the former");
  } else {
    throw InputError(key, " was ", to_text(before), " and is now ", to_text(now),
                     ", which cannot change on a resume; use a new folder with --out, and set model.weights to start "
                     "from this run's weights");
  }
}

bool averages_weights(const Json& config) {
  return std::ranges::any_of(config.value("handlers", Json::array()), [](const Json& each) {
    return each.is_object() && each.value("type", "") == "weight_average" && each.value("enabled", true);
  });
}

}  // namespace

void require_same_run(const Json& before, const Json& now) {
  require_same(before, now, "");
  if (averages_weights(before) != averages_weights(now))
    throw InputError(
        "the handler weight_average cannot be added or removed on a resume, because it decides which weights are "
        "scored");
}

std::string checksum_of_file(const std::filesystem::path& path) {
  if (path.empty()) return {};
  kindling::detail::Checksum checksum;
  kindling::detail::InputFile(path).for_each_piece(
      [&](std::string_view bytes) { checksum.add_bytes(bytes.data(), bytes.size()); });
  checksum.add("");
  return checksum.text();
}

RunIdentity::RunIdentity(const Json& config, const Splits& data, const std::filesystem::path& model_source)
    : config_(config), data_(data), model_source_(checksum_of_file(model_source)) {}

const Fingerprint& RunIdentity::fingerprint() const {
  return fingerprint_ ? *fingerprint_ : fingerprint_.emplace(fingerprint_of(data_));
}

void RunIdentity::require_on_all(ProcessGroup& group) const {
  if (group.size() == 1) return;
  const StateDict first = kindling::detail::decode_checkpoint(
      group.from_first("compare configs", kindling::detail::encode_checkpoint(save())));
  try {
    load(first);
  } catch (const InputError& difference) {
    throw InputError("rank ", group.rank(), " has another config, data or model than rank 0: ", difference.what());
  }
}

StateDict RunIdentity::save() const {
  StateDict state;
  state.set("config", to_text(config_));
  state.set("data", fingerprint().sampled);
  state.set("data_rest", fingerprint().rest);
  state.set("model_source", model_source_);
  return state;
}

void RunIdentity::load(const StateDict& state) const {
  Json before = Json::parse(state.text("config"));
  // Those keys have been migrated, and compared with the folder's config. The fingerprint covers what they decide.
  if (has_older_defaults(before)) before["data"] = before["classes"] = Json::object();
  require_same_run(before, Json::parse(to_text(config_)));
  if (!fingerprint().matches({state.text("data"), state.contains("data_rest") ? state.text("data_rest") : ""}))
    throw InputError("the data has changed");
  if (state.text("model_source") != model_source_) throw InputError("the model's file has changed");
}

}  // namespace kindling::trainer::detail
