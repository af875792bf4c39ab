#pragma once

#include <string>
#include <vector>

#include <kindling/apps/trainer/predictor.hpp>

// The CSV that `predict` writes: the ids, the predictions, and a classifier's probabilities.
namespace kindling::trainer::detail {

std::string prediction_header(const std::vector<std::string>& id_names, const Task& task, int64_t targets);
void append_predictions(const std::vector<std::vector<std::string>>& ids, const PredictorResult& predictions,
                        const Task& task, std::string& text);

}  // namespace kindling::trainer::detail
