#pragma once

#include <filesystem>

#include <kindling/apps/trainer/job/job.hpp>

namespace kindling::trainer::detail {

/// Makes the job go on with the run in `folder`. A run that is refused leaves the folder as it was. So does one that
/// has finished and has no checkpoint any more: for that, the result is its summary on the first rank, and null on the
/// others.
[[nodiscard]] std::optional<Json> resume(Job& job, const std::filesystem::path& folder);

/// That of the exported weights. It is empty if the run has failed, or the file is gone or damaged.
[[nodiscard]] Json stored_summary(const std::filesystem::path& folder);

/// The iteration of the weights that an earlier attempt has exported, or 0 if there are none or it is not known.
[[nodiscard]] int64_t exported_iteration(const std::filesystem::path& folder);

}  // namespace kindling::trainer::detail
