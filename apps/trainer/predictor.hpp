#pragma once

#include <filesystem>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include <kindling/apps/trainer/input_reader.hpp>
#include <kindling/apps/trainer/task.hpp>

namespace kindling::trainer {

struct Registry;
namespace detail {
class PredictionTable;
}

struct PredictorOptions {
  /// A checkpoint file to take the weights from. By default, the run's exported weights are used.
  std::filesystem::path checkpoint{};
  c10::Device device = c10::kCPU;
  /// The character encoding of the files to predict, as iconv names it. By default, the run's.
  std::string encoding{};
};

/// A row per sample, on the CPU.
struct PredictorResult {
  /// The predictions, as `[samples, targets]`. For regression, they are float64 in the targets' original units. For a
  /// classifier, they are int64 class indices, with -1 where the model gave NaN. With a label per token or pixel, there
  /// is a column for each position, which is -1 at the padding. A language model gives the most likely next token.
  /// A tagger of words gives a row for each word.
  at::Tensor values{};
  /// For a classifier, `[samples, classes]`. With several binary targets, each target's probability of being 1. For a
  /// language model, the predicted token's probability, as `[samples, 1]`. Undefined with a label per position.
  at::Tensor probabilities{};
  /// For a classifier with one target: each sample's class, as the training data spelt it.
  std::vector<std::string> labels{};
};

/// A trained model with its preprocessing, from the run's folder alone. Several threads may use one at the same time.
class Predictor {
 public:
  explicit Predictor(const std::filesystem::path& run_folder, const PredictorOptions& options = {});
  /// For a run that has types of your own.
  Predictor(const std::filesystem::path& run_folder, const Registry& registry, const PredictorOptions& options = {});

  /// For a run that was trained on a table or on text.
  [[nodiscard]] PredictorResult predict_records(const std::vector<TableRecord>& records) const;
  /// For samples as the data source delivers them: images as `[N, C, H, W]` from 0 to 1, arrays as they are.
  [[nodiscard]] PredictorResult predict(const at::Tensor& samples) const;
  /// Does what `kindling predict` does: writes a CSV row for each row of `input`, in bounded memory.
  void write_csv(const Shards& input, std::ostream& out) const;
  /// The same columns, in a Parquet file.
  void write_parquet(const Shards& input, const std::filesystem::path& out) const;
  /// What `kindling export` does: writes the model and its preprocessing as an ONNX file.
  void write_onnx(const std::filesystem::path& out) const;

  [[nodiscard]] const Task& task() const noexcept;

 private:
  struct Parts;

  [[nodiscard]] PredictorResult predict_rows(const Dataset& rows, const std::string& origin) const;
  void predict_file(const Shards& input, detail::PredictionTable& table) const;

  std::shared_ptr<const Parts> parts_;
};

}  // namespace kindling::trainer
