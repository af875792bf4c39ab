#pragma once

#include <functional>
#include <optional>
#include <string>

#include <kindling/engine/io/detail/environment.hpp>

namespace kindling::detail {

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

/// Launchers nest, so it looks for torchrun's variables, then MPI's, then Slurm's.
Launch launch_in(const Environment& environment = environment_variable);

inline constexpr const char* meeting_file_variable = "KINDLING_MEETING_FILE";

}  // namespace kindling::detail
