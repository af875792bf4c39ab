#pragma once

#include <kindling/apps/trainer/job/job_data.hpp>

namespace kindling::trainer::detail {

/// The report's cards about a model that was trained on a table: its score beside a baseline's, what each column is
/// worth, how the predictions fit, and the worst rows. It is empty for other data, or if no rows are held out. The
/// more samples the run has trained on, the more rows it may look at.
std::string explain_table(const Model& model, const JobData& data, int64_t trained_samples, bool shows_cells);

}  // namespace kindling::trainer::detail
