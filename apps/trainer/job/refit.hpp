// The second fit of a run with `train.refit`. It is a run of its own, in a folder within the first one's.
#pragma once

#include <memory>

#include <kindling/apps/trainer/job/rank.hpp>

namespace kindling::trainer::detail {

/// The job that follows a first fit which has ended after that many seconds. `rank` is for the refit's folder. If that
/// has a refit of another length, as after a resume with more epochs, it is removed.
std::unique_ptr<Job> make_refit(Job& first, double seconds, const Rank& rank, const Registry& registry);

/// The first fit's summary, with the test scores of the refit.
Json summary_with_refit(Json first, const Json& refit);

}  // namespace kindling::trainer::detail
