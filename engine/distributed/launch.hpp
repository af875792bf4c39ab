#pragma once

#include <optional>

namespace kindling {

/// Starts `count` copies of this program as ranks, which `join_group` connects over loopback. It forwards SIGINT and
/// SIGTERM, ends the other ranks when one fails, and returns the job's exit status. When it is called in one of those
/// ranks, or with a count of 1, it returns nullopt, and the caller goes on to train.
[[nodiscard]] std::optional<int> launch_ranks(int count, const char* const* argv);

}  // namespace kindling
