#include <kindling/apps/trainer/run_folder/run_folder.hpp>

#include <algorithm>
#include <array>
#include <ctime>
#include <fstream>

#include <kindling/apps/trainer/config/document.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/handlers/checkpoint.hpp>

namespace kindling::trainer::detail {
namespace {

std::string folder_prefix(const std::filesystem::path& config, const std::string& suffix) {
  return c10::str("runs/", config.stem().string(), suffix, '-');
}

// As in 20260131-235959 or 20260131-235959-2.
bool is_time(std::string_view text) {
  return text.size() >= 15 && text.find('-') == 8 && text.find_first_not_of("0123456789-") == std::string_view::npos;
}

}  // namespace

std::filesystem::path default_run_folder(const std::filesystem::path& config, const std::string& suffix) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 32> time{};
  std::strftime(time.data(), time.size(), "%Y%m%d-%H%M%S", &local);
  const std::string name = folder_prefix(config, suffix) + time.data();
  std::filesystem::path folder = name;
  std::error_code ignored;
  for (int n = 2; std::filesystem::exists(folder, ignored); ++n) folder = c10::str(name, '-', n);
  return folder;
}

std::filesystem::path latest_run_folder(const std::filesystem::path& config, const std::string& suffix) {
  std::error_code ignored;
  auto beside = config.has_parent_path() ? config.parent_path() : ".";
  if (suffix.empty() && config.filename() == run_file::config &&
      std::filesystem::exists(beside / run_file::preprocessing, ignored))
    return beside;
  const std::string prefix = folder_prefix(config, suffix);
  std::string latest;
  for (const auto& entry : std::filesystem::directory_iterator("runs", ignored)) {
    const std::string name = entry.path();
    if (name.starts_with(prefix) && is_time(name.substr(prefix.size())) && holds_run(name))
      latest = std::max(latest, name);
  }
  return latest.empty() ? default_run_folder(config, suffix) : std::filesystem::path(latest);
}

const char* preprocessing_of_checkpoints(const std::filesystem::path& folder) {
  return std::filesystem::exists(folder / run_file::first_preprocessing) ? run_file::first_preprocessing
                                                                         : run_file::preprocessing;
}

std::filesystem::path run_of_place(const std::filesystem::path& sweep, size_t place) {
  return sweep / (place == 1 ? sweep_file::best : c10::str(sweep_file::best, '-', place));
}

std::vector<std::filesystem::path> runs_in(const std::filesystem::path& folder) {
  if (std::error_code ignored; !std::filesystem::exists(folder / run_file::sweep, ignored)) return {folder};
  const Json summary = Json::parse(std::ifstream(folder / run_file::summary), nullptr, /*allow_exceptions=*/false);
  if (!summary.is_object())
    throw InputError("the sweep in ", folder.string(),
                     " has not finished; continue it with kindling sweep and --resume");
  std::vector<std::filesystem::path> runs{run_of_place(folder, 1)};
  const size_t count = summary.value(Json::json_pointer("/average/trials"), Json::array()).size();
  while (runs.size() < count) runs.push_back(run_of_place(folder, runs.size() + 1));
  return runs;
}

bool holds_run(const std::filesystem::path& folder) {
  std::error_code ignored;
  if (!std::filesystem::exists(folder, ignored)) return false;
  if (!std::filesystem::is_directory(folder, ignored))
    throw InputError(folder.string(), " is a file, but the run needs a folder");
  constexpr std::array files{run_file::config,  run_file::json_log, run_file::csv_log,
                             run_file::summary, run_file::weights,  run_file::report,
                             run_file::trace,   run_file::sweep,    run_file::refit};
  return std::ranges::any_of(files,
                             [&](const char* name) { return std::filesystem::exists(folder / name, ignored); }) ||
         !checkpoints_in(folder / run_file::checkpoints).empty();
}

bool holds_training(const std::filesystem::path& folder) {
  return holds_run(folder) && (std::filesystem::exists(folder / run_file::weights) ||
                               !checkpoints_in(folder / run_file::checkpoints).empty());
}

void require_no_run(const std::filesystem::path& folder) {
  if (holds_run(folder))
    throw InputError(folder.string(),
                     " already holds a run; continue it with --resume, or choose another folder with --out");
}

}  // namespace kindling::trainer::detail
