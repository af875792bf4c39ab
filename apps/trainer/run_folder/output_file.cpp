#include <kindling/apps/trainer/run_folder/output_file.hpp>

#include <algorithm>
#include <array>

#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/engine/data/table/files/detail/table_reader.hpp>

namespace kindling::trainer::detail {
namespace {

// Nothing lists all runs and their data, so any other table counts as data.
bool holds_predictions(const std::filesystem::path& file, const Document& config) {
  if (std::filesystem::is_empty(file)) return true;
  Json ids = config.value("data.id").is_array() ? config.value("data.id") : Json::array();
  ids.insert(ids.end(), {config.value("data.user"), config.value("data.item"), "file"});
  const auto is_result = [](const std::string& name) {
    return name.starts_with("prediction") || name.starts_with("probability");
  };
  try {
    const auto table = kindling::detail::open_table_file(file, {.delimiter = ',', .header_line = 1});
    const auto is_known = [&](const std::string& name) {
      // An id that a spreadsheet would run has been given an apostrophe.
      return is_result(name) || std::ranges::count(ids, Json(name.substr(name.starts_with('\'') ? 1 : 0))) > 0;
    };
    return std::ranges::any_of(table->header(), is_result) && std::ranges::all_of(table->header(), is_known);
  } catch (const InputError&) {
    return false;
  }
}

// What the file is, if it must stay.
const char* reason_to_keep(const std::filesystem::path& file, OutputKind kind, const Document& config) {
  std::error_code ignored;
  for (const std::string& path : absolute_paths_in(Json::array({config.value("data"), config.value("model")}))) {
    if (std::filesystem::equivalent(file, path, ignored)) return "which the run was trained from";
  }
  if (file.extension() == ".safetensors") return "which may be part of a trained model";
  if (file.filename() == run_file::report) return "which may be a run's own report";
  if (kind == OutputKind::onnx && file.extension() != ".onnx") return "whose name does not end in .onnx";
  if (kind == OutputKind::predictions && !holds_predictions(file, config))
    return "which holds other things than predictions, and may be a run's data; remove it, or choose another name";
  return nullptr;
}

}  // namespace

bool is_trainers_own(const std::filesystem::path& path) {
  constexpr std::array names{
      run_file::checkpoints, run_file::config,       run_file::csv_log,       run_file::first_preprocessing,
      run_file::json_log,    run_file::model_source, run_file::preprocessing, run_file::refit,
      run_file::report,      run_file::state,        run_file::summary,       run_file::sweep,
      run_file::tensorboard, run_file::trace,        run_file::weights,       sweep_file::out_of_fold,
      sweep_file::records,   sweep_file::table};
  std::error_code ignored;
  for (auto part = std::filesystem::weakly_canonical(std::filesystem::absolute(path), ignored);
       part.has_relative_path(); part = part.parent_path()) {
    const auto has = [&](const char* name) { return std::filesystem::exists(part.parent_path() / name, ignored); };
    const auto is_named = [&](const char* name) { return part.filename() == name; };
    if (std::ranges::any_of(names, is_named) &&
        (has(run_file::preprocessing) || has(run_file::sweep) || has(run_file::trace)))
      return true;
  }
  return false;
}

std::filesystem::path checked_run_folder(std::filesystem::path folder) {
  if (is_trainers_own(folder) && !holds_run(folder))
    throw InputError("--out ", folder.string(), " is a part of another run's folder; choose another");
  return folder;
}

void prepare_output_file(const std::filesystem::path& out, OutputKind kind, const Document& config) {
  std::error_code ignored;
  if (std::filesystem::is_directory(out, ignored))
    throw InputError("--out needs a file, but ", out.string(), " is a folder");
  if (out.extension() == ".xlsx" || out.extension() == ".xls")
    throw InputError("--out cannot write a workbook; name a .csv file, which a spreadsheet opens");
  if (is_trainers_own(out))
    throw InputError("--out would replace ", out.string(), ", which is part of a trained model or its records");
  if (const char* reason = std::filesystem::exists(out, ignored) ? reason_to_keep(out, kind, config) : nullptr)
    throw InputError("--out would replace ", out.string(), ", ", reason);
  std::filesystem::create_directories(out.parent_path(), ignored);
}

}  // namespace kindling::trainer::detail
