#pragma once

#include <filesystem>

namespace kindling::trainer::detail {

/// `runs/<config name>-<time>`, with a number added if that is taken.
std::filesystem::path default_run_folder(const std::filesystem::path& config);

/// The folder that `--resume` means without `--out`: the run whose own config.json that is, or else the config's latest
/// default folder, or else a new one.
std::filesystem::path latest_run_folder(const std::filesystem::path& config);

/// Throws if `folder` is a file.
bool holds_run(const std::filesystem::path& folder);

/// Throws if `folder` holds a run, or is a file. It changes nothing.
void require_no_run(const std::filesystem::path& folder);

}  // namespace kindling::trainer::detail
