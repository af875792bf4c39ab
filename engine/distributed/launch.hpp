#pragma once

#include <optional>

namespace kindling {

/// Runs this program again as that many ranks, which `join_group` connects over loopback. It passes SIGINT and SIGTERM
/// on, ends the others when one fails, and returns the job's exit status. In one of those ranks, or for a count of 1,
/// it returns nothing, and the caller goes on to train.
[[nodiscard]] std::optional<int> launch_ranks(int count, const char* const* argv);

}  // namespace kindling
