#include <kindling/apps/trainer/detail/run_identity.hpp>

#include <set>

#include <kindling/engine/error.hpp>
#include <kindling/engine/io/checksum.hpp>

namespace kindling::trainer::detail {
namespace {

bool may_change(const std::string& key) {
  static const std::set<std::string> keys{"device",       "threads",          "tf32",         "cudnn_autotune",
                                          "train.epochs", "train.iterations", "train.step",   "train.eval_batch_size",
                                          "handlers",     "train.placement",  "model.weights"};
  return keys.contains(key);
}

// Files may have moved. What is in them is compared apart.
bool is_path(const Json& value) { return value.is_string() && value.get<std::string>().starts_with('/'); }

void require_same(const Json& before, const Json& now, const std::string& key) {
  if (may_change(key) || before == now || (is_path(before) && is_path(now))) return;
  // A key that only one side has comes from another release.
  if (before.is_object() && now.is_object()) {
    for (const auto& [name, value] : now.items()) {
      if (before.contains(name)) require_same(before[name], value, dotted(key, name));
    }
  } else if (before.is_array() && now.is_array() && before.size() == now.size() && before.front().is_object()) {
    for (size_t i = 0; i < now.size(); ++i) require_same(before[i], now[i], dotted(key, std::to_string(i)));
  } else {
    throw InputError(key, " was ", to_text(before), " and is now ", to_text(now),
                     ", so this is another run; give it a folder of its own, and model.weights to start from");
  }
}

}  // namespace

void require_same_run(const Json& before, const Json& now) { require_same(before, now, ""); }

const std::string& RunIdentity::fingerprint() const {
  if (fingerprint_) return *fingerprint_;
  constexpr int64_t most_bytes = 64 << 20;
  kindling::detail::Checksum checksum;
  for (const Dataset* set : {&data_.train, &data_.validation}) {
    checksum.add(std::to_string(set->rows()));
    for (const Column& column : *set)
      checksum.add(
          column.values.slice(0, 0, set->rows(), 1 + static_cast<int64_t>(column.values.nbytes()) / most_bytes));
  }
  return fingerprint_.emplace(checksum.text());
}

StateDict RunIdentity::save() const {
  StateDict state;
  state.set("config", to_text(config_));
  state.set("data", fingerprint());
  return state;
}

void RunIdentity::load(const StateDict& state) const {
  require_same_run(Json::parse(state.text("config")), Json::parse(to_text(config_)));
  if (state.text("data") != fingerprint()) throw InputError("the data has changed since the checkpoint was saved");
}

}  // namespace kindling::trainer::detail
