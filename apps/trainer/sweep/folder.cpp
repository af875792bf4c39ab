#include <kindling/apps/trainer/sweep/folder.hpp>

#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/apps/trainer/run_folder/stored_run.hpp>
#include <kindling/engine/io/detail/atomic_file.hpp>
#include <kindling/engine/io/detail/input_file.hpp>

namespace kindling::trainer::detail {
namespace {

constexpr int sweep_format = 1;

std::filesystem::path stem_of(const std::filesystem::path& folder, Attempt attempt) {
  return folder / sweep_file::records / c10::str("trial-", attempt.trial + 1, "-round-", attempt.round + 1);
}

Json read_object(const std::filesystem::path& path) {
  Json object = Json::parse(kindling::detail::InputFile(path).read_rest(1 << 30), nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) throw InputError(path.string(), " is damaged; remove it, and resume the sweep");
  return object;
}

// Whether the change only spells out what an older sweep has left open.
bool is_migration(const Json& change, const Json& stored) {
  const std::string key = change["path"];
  const Json before = stored.value(Json::json_pointer(key), Json());
  const Json now = change.value("value", Json());
  if (key == "/train/select") return before.is_null() && now == "last";
  return before == "auto" && (key == "/data/encoding" || key == "/data/date_order" || now == "shuffled");
}

}  // namespace

void SweepFolder::require_usable(bool resumes) const {
  const bool has_files = holds_run(path);
  if (std::error_code ignored; std::filesystem::exists(path / run_file::sweep, ignored)) {
    if (resumes) return;
    throw InputError(path.string(),
                     " already holds a sweep; continue it with --resume, or choose another folder with --out");
  }
  if (has_files || holds_run(path / sweep_file::best) || std::filesystem::exists(path / sweep_file::table) ||
      std::filesystem::exists(path / sweep_file::out_of_fold))
    throw InputError(path.string(), " has files that a sweep would replace; choose another folder with --out");
}

void SweepFolder::claim(const Json& identity) const {
  const auto file = path / run_file::sweep;
  const std::string text = to_text(identity, 2) + '\n';
  if (!std::filesystem::exists(file)) kindling::detail::write_file(file, text);
  const Json stored = read_object(file);
  const auto refuse = [&](const std::string& cause) {
    throw InputError("cannot continue the sweep in ", path.string(), ": ", cause);
  };
  if (stored.value("format", Json()) != sweep_format) refuse("it needs a newer Kindling");
  const Json now = Json::parse(text);
  const bool is_older = has_older_defaults(stored_config());
  // A later release may have further keys, which the stored sweep has run without.
  for (const Json& change : Json::diff(stored.value("config", Json()), now["config"])) {
    std::string key = change["path"];
    if (is_older && is_migration(change, stored["config"])) continue;
    if (change["op"] == "add" && !key.ends_with("/-")) continue;
    std::ranges::replace(key, '/', '.');
    refuse(key.substr(1, key.size() - (key.ends_with(".-") ? 3 : 1)) + " has changed");
  }
  if (stored.value("trials", Json()) != now["trials"]) refuse("it has other trials");
  for (const auto& [name, checksum] : stored.at("files").items()) {
    if (now["files"].value(name, Json()) != checksum) refuse(name + " has changed");
  }
}

Json SweepFolder::stored_config() const {
  const auto file = path / run_file::sweep;
  return std::filesystem::exists(file) ? read_object(file).value("config", Json::object()) : Json();
}

void SweepFolder::forget_crashes(const std::vector<size_t>& trials) const {
  for (const size_t trial : trials) {
    for (size_t round = 0;; ++round) {
      const std::optional<Json> found = record({trial, round});
      if (!found) break;
      if (found->value("status", "") != "crashed") continue;
      for (const char* result : {run_file::summary, sweep_file::out_of_fold}) std::filesystem::remove(path / result);
      std::filesystem::remove(stem_of(path, {trial, round}).concat(".json"));
    }
  }
}

void SweepFolder::reserve_place(size_t place, size_t trial) const {
  const auto run = run_of_place(path, place);
  const auto note = path / sweep_file::records / run.filename().concat(".json");
  const Json former = std::filesystem::exists(note) ? read_object(note)["trial"] : Json();
  if (former == trial + 1) return;
  if (!former.is_null() && std::filesystem::exists(run))
    std::filesystem::rename(run, path / ("trial-" + to_text(former)));
  kindling::detail::write_file(note, to_text({{"trial", trial + 1}}) + '\n');
}

std::optional<Json> SweepFolder::record(Attempt attempt) const {
  const auto file = stem_of(path, attempt).concat(".json");
  return std::filesystem::exists(file) ? std::make_optional(read_object(file)) : std::nullopt;
}

void SweepFolder::write_record(Attempt attempt, const Json& record) const {
  kindling::detail::write_file(stem_of(path, attempt).concat(".json"), to_text(record) + '\n');
}

std::filesystem::path SweepFolder::predictions(Attempt attempt, int64_t fold) const {
  return stem_of(path, attempt).concat(c10::str("-fold-", fold, ".safetensors"));
}

void SweepFolder::remove_predictions(Attempt attempt, int64_t folds) const {
  for (int64_t fold = 1; fold <= folds; ++fold) std::filesystem::remove(predictions(attempt, fold));
}

void SweepFolder::tidy() const {
  for (const auto& folder : {path, path / sweep_file::records}) kindling::detail::remove_unfinished_files(folder);
  for (const auto& entry : std::filesystem::directory_iterator(path / sweep_file::records)) {
    if (entry.path().extension() == ".safetensors" && entry.path().filename().string().starts_with("trial-"))
      std::filesystem::remove(entry.path());
  }
}

Json identity_of(const SweepPlan& plan, const Json& checksums) {
  Json config = read_recipe(plan.config_of(0), plan.registry()).resolved;
  config.erase("device");
  const SweepOptions& options = plan.options();
  config["sweep"] = {{"metric", options.metric.value_or("the default")},
                     {"folds", options.folds},
                     {"halving", options.halving.value_or(0)}};
  return {{"format", sweep_format}, {"config", config}, {"files", checksums}, {"trials", plan.settings()}};
}

}  // namespace kindling::trainer::detail
