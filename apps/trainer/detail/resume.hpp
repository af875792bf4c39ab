#pragma once

#include <filesystem>

#include <kindling/apps/trainer/detail/job.hpp>

namespace kindling::trainer::detail {

/// Makes the job go on with the run in `folder`. A run that is refused leaves the folder as it was.
void resume(Job& job, const std::filesystem::path& folder);

}  // namespace kindling::trainer::detail
