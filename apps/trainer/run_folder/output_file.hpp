// What `--out` may write.
#pragma once

#include <filesystem>

#include <kindling/apps/trainer/config/document.hpp>

namespace kindling::trainer::detail {

/// Whether the trainer writes that path itself, in the folder of any run or sweep. It need not exist yet.
bool is_trainers_own(const std::filesystem::path& path);

/// Returns the folder for a run, or throws if it is a part of another run's.
std::filesystem::path checked_run_folder(std::filesystem::path folder);

enum class OutputKind { predictions, onnx, page };

/// Throws unless `out` is new, or an earlier output of that kind. It must not be a file of any run's folder, or one
/// that the `config` of the run at hand names. Then it makes the file's folder.
void prepare_output_file(const std::filesystem::path& out, OutputKind kind, const Document& config = {});

}  // namespace kindling::trainer::detail
