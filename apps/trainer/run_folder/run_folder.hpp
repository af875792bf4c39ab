#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace kindling::trainer::detail {

/// What a run's folder holds.
namespace run_file {
inline constexpr const char* config = "config.json";
inline constexpr const char* preprocessing = "preprocessing.json";
/// A run with a refit has two preprocessings. The one above goes with the exported weights, and this one with the
/// checkpoints. The refit is a run of its own, in a folder of that name.
inline constexpr const char* first_preprocessing = "preprocessing.first_fit.json";
inline constexpr const char* refit = "refit";
/// Only a sweep's folder has it.
inline constexpr const char* sweep = "sweep.json";
/// The copy of `ModelChoice::source_file`.
inline constexpr const char* model_source = "model.source";
inline constexpr const char* weights = "model.safetensors";
/// What the model changes outside its `state_dict`.
inline constexpr const char* state = "state.safetensors";
inline constexpr const char* summary = "summary.json";
inline constexpr const char* checkpoints = "checkpoints";
inline constexpr const char* json_log = "metrics.jsonl";
inline constexpr const char* csv_log = "metrics.csv";
inline constexpr const char* tensorboard = "tensorboard";
inline constexpr const char* report = "report.html";
inline constexpr const char* onnx = "model.onnx";
inline constexpr const char* trace = "trace.json";
}  // namespace run_file

/// What a sweep's folder holds besides.
namespace sweep_file {
inline constexpr const char* records = "trials";
inline constexpr const char* table = "trials.csv";
inline constexpr const char* out_of_fold = "out_of_fold.csv";
inline constexpr const char* best = "best";
}  // namespace sweep_file

/// `runs/<config name><suffix>-<time>`, with a number added if that is taken.
std::filesystem::path default_run_folder(const std::filesystem::path& config, const std::string& suffix = {});

/// The folder that `--resume` means without `--out`: the run whose own config.json that is, or else the config's latest
/// default folder, or else a new one.
std::filesystem::path latest_run_folder(const std::filesystem::path& config, const std::string& suffix = {});

/// The name of the preprocessing that goes with the folder's checkpoints.
const char* preprocessing_of_checkpoints(const std::filesystem::path& folder);

/// `best`, `best-2` and so on, for the places 1, 2 and so on.
std::filesystem::path run_of_place(const std::filesystem::path& sweep, size_t place);

/// The folder itself, or the runs that a sweep has averaged, from the best down. Throws for a sweep that has not
/// finished.
std::vector<std::filesystem::path> runs_in(const std::filesystem::path& folder);

/// Throws if `folder` is a file.
bool holds_run(const std::filesystem::path& folder);

/// Whether it has weights or a checkpoint. An attempt that has left neither may be mended, and begun again.
bool holds_training(const std::filesystem::path& folder);

/// Throws if `folder` holds a run, or is a file. It changes nothing.
void require_no_run(const std::filesystem::path& folder);

}  // namespace kindling::trainer::detail
