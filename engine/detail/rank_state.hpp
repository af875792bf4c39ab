#pragma once

#include <vector>

#include <kindling/engine/base/state_dict.hpp>
#include <kindling/engine/distributed/process_group.hpp>

// An engine's state is the same on all ranks, but for its metrics, its generators, its last output, and what tracked
// objects keep under "local/".
namespace kindling::detail {

/// The first rank's state, with those parts of each other one under "ranks/RANK/". Every rank gets it.
StateDict join_rank_states(const StateDict& own, ProcessGroup& group);

struct RankState {
  /// With another rank's "local/" entries also under "absorbed/0/" and so on, where there are fewer ranks than were
  /// saved.
  StateDict state;
  /// The metrics of those absorbed ranks.
  std::vector<StateDict> absorbed_values;
};

/// What a rank loads. Saved rank r goes to the rank r modulo the group's size, and a rank that gets none has no such
/// parts.
RankState rank_state_for(const StateDict& saved, const ProcessGroup& group);

/// For a tracked object: its "local/" part, and then those that it has absorbed. There may be none.
std::vector<StateDict> local_parts(const StateDict& state);

}  // namespace kindling::detail
