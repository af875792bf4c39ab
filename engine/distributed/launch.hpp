#pragma once

#include <functional>
#include <optional>
#include <string>

namespace kindling {

/// Runs this program again as that many ranks, which `join_group` connects over loopback. It passes SIGINT and SIGTERM
/// on, ends the others when one fails, and returns the job's exit status. In one of those ranks, or for a count of 1,
/// it returns nothing, and the caller goes on to train.
[[nodiscard]] std::optional<int> launch_ranks(int count, const char* const* argv);

namespace detail {

/// What a launcher has told this process.
struct Launch {
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  int local_size = 1;
  /// Where the ranks meet: a file, or else an address.
  std::string file{};
  std::string host{};
  int port = 29500;
  /// Whether the launcher serves the store at that address. If not, rank 0 does.
  bool is_served = false;
};

using Environment = std::function<std::optional<std::string>(const char* name)>;
std::optional<std::string> environment_variable(const char* name);

/// Launchers nest, so it looks for torchrun's variables, then MPI's, then Slurm's.
Launch launch_in(const Environment& environment = environment_variable);

inline constexpr const char* meeting_file_variable = "KINDLING_MEETING_FILE";

}  // namespace detail
}  // namespace kindling
