#pragma once

#include <memory>
#include <string>
#include <vector>

#include <kindling/apps/trainer/predictor.hpp>

namespace kindling::trainer::detail {

/// What `predict` writes: the ids, the predictions, and a classifier's probabilities. It borrows the task.
class PredictionTable {
 public:
  virtual ~PredictionTable() = default;
  virtual void begin(const std::vector<std::string>& id_names, int64_t targets) = 0;
  virtual void add(const std::vector<std::vector<std::string>>& ids, const PredictorResult& predictions) = 0;
  virtual void end() = 0;
};

/// Nothing unless each label is an integer, in its shortest spelling.
std::optional<std::vector<int64_t>> as_integers(const std::vector<std::string>& labels);

std::unique_ptr<PredictionTable> csv_predictions(const Task& task, std::ostream& out, bool leaves_nan_empty = false);
/// The ids keep the types that they have in `input`.
std::unique_ptr<PredictionTable> parquet_predictions(const Task& task, const std::filesystem::path& out,
                                                     const std::filesystem::path& input);

}  // namespace kindling::trainer::detail
