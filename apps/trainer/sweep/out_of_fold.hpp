#pragma once

#include <kindling/apps/trainer/job/job.hpp>
#include <kindling/engine/io/safetensors.hpp>

// Predictions for rows that their model has not trained on.
namespace kindling::trainer::detail {

/// Settles a job that has trained on all but one fold, which is its test data. Returns the predictions and the targets
/// of that fold, in their own units, with its scores.
Safetensors settle_fold(Job& job);

/// The "metrics" over all the folds' rows, and a list of each fold's own as "folds". A metric that is not computed from
/// predictions and targets, such as the loss, is the mean of the folds', weighted by their rows.
Json score_folds(const std::vector<Safetensors>& folds, const Recipe& recipe, const Task& task);

/// Writes a line for each row, with the data's id columns. A row whose fold is 0 has nothing else. Returns
/// whether the id columns had to be left out.
bool write_out_of_fold(const std::vector<Safetensors>& folds, const std::vector<int32_t>& folds_of_rows,
                       const Recipe& recipe, const Splits& splits, const std::filesystem::path& path);

}  // namespace kindling::trainer::detail
