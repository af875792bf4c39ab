#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

// A folder of checkpoints, each named for its step. Other files in it are left alone.
namespace kindling::detail {

std::filesystem::path checkpoint_path(const std::filesystem::path& folder, int64_t step);
/// In rising order.
std::vector<int64_t> checkpoint_steps(const std::filesystem::path& folder);
/// Removes all but the last `keep` and those in `spared`.
void prune_checkpoints(const std::filesystem::path& folder, int64_t keep, const std::vector<int64_t>& spared);

}  // namespace kindling::detail
