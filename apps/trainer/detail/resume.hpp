#pragma once

#include <filesystem>

#include <kindling/apps/trainer/detail/job.hpp>

namespace kindling::trainer::detail {

/// Makes the job go on with the run in `folder`. A run that is refused leaves the folder as it was. So does one that
/// has finished and has no checkpoint any more: for that, the result is its summary on the first rank, and null on the
/// others.
[[nodiscard]] std::optional<Json> resume(Job& job, const std::filesystem::path& folder);

}  // namespace kindling::trainer::detail
