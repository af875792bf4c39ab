#include <kindling/apps/trainer/prediction/prediction_table.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ostream>

#include <ATen/Parallel.h>

#include <kindling/apps/trainer/task/objective.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/table/files/detail/parquet.hpp>
#include <kindling/engine/io/detail/csv_text.hpp>

namespace kindling::trainer::detail {
namespace {

using kindling::detail::csv_cell;
using kindling::detail::number_text;
using kindling::detail::ParquetColumn;

std::string target_name(const Task& task, int64_t index) {
  return index < std::ssize(task.targets.names) ? task.targets.names[index] : std::to_string(index);
}

// The model computes in float32, so more digits would be noise, unless they go to a large offset such as a date's.
std::string quantity_text(double value, const Task& task, int64_t target) {
  const TargetMeaning& meaning = task.targets;
  const bool is_far_out = !meaning.scales.empty() && std::abs(meaning.offsets[target]) > 100 * meaning.scales[target];
  return is_far_out ? number_text(value) : number_text(static_cast<float>(value));
}

std::vector<std::string> column_names(std::vector<std::string> names, const Task& task, int64_t targets) {
  for (int64_t i = 0; i < targets; ++i)
    names.push_back(targets == 1 ? "prediction" : "prediction_" + target_name(task, i));
  const int64_t probabilities = task.kind == TaskKind::binary && targets > 1 ? targets : class_count(task);
  if (task.targets.is_next_token) names.emplace_back("probability");
  for (int64_t i = 0; task.label_shape.empty() && i < probabilities; ++i)
    names.push_back("probability_" + (targets > 1 ? target_name(task, i) : class_label(task, i)));
  return names;
}

class CsvPredictions final : public PredictionTable {
 public:
  CsvPredictions(const Task& task, std::ostream& out, bool leaves_nan_empty)
      : task_(task), out_(out), leaves_nan_empty_(leaves_nan_empty) {}

  void begin(const std::vector<std::string>& id_names, int64_t targets) override {
    std::vector<std::string> names = column_names(id_names, task_, targets);
    for (std::string& name : names) name = csv_cell(name);
    out_ << kindling::detail::join(names, ",") << '\n';
  }

  void add(const std::vector<std::vector<std::string>>& ids, const PredictorResult& predictions) override {
    const at::Tensor as_doubles = predictions.values.to(at::kDouble);
    const auto values = as_doubles.accessor<double, 2>();
    const at::Tensor shares =
        predictions.probabilities.defined() ? predictions.probabilities : as_doubles.narrow(1, 0, 0);
    const auto probabilities = shares.accessor<double, 2>();
    constexpr int64_t piece_rows = 512;
    std::vector<std::string> pieces((values.size(0) + piece_rows - 1) / piece_rows);
    at::parallel_for(0, std::ssize(pieces), 1, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin * piece_rows; row < std::min(end * piece_rows, values.size(0)); ++row) {
        std::string& text = pieces[row / piece_rows];
        for (const auto& column : ids) text += kindling::detail::csv_id_cell(column[row]) + ',';
        add_cells(values[row], probabilities[row], text);
      }
    });
    for (const std::string& text : pieces) {
      if (!(out_ << text)) throw Error("cannot write the predictions");
    }
  }

  void end() override {
    if (!out_.flush()) throw Error("cannot write the predictions");
  }

 private:
  using Numbers = at::TensorAccessor<double, 1>;

  void add_cells(const Numbers& values, const Numbers& probabilities, std::string& text) const {
    if (leaves_nan_empty_ && std::isnan(probabilities.size(0) > 0 ? probabilities[0] : values[0])) {
      text += std::string(values.size(0) + probabilities.size(0) - 1, ',') + '\n';
      return;
    }
    for (int64_t i = 0; i < values.size(0); ++i) {
      text += task_.kind == TaskKind::regression ? quantity_text(values[i], task_, i)
                                                 : csv_cell(class_label(task_, std::llround(values[i])));
      text += ',';
    }
    for (int64_t i = 0; i < probabilities.size(0); ++i) text += number_text(static_cast<float>(probabilities[i])) + ',';
    text.back() = '\n';
  }

  const Task& task_;
  std::ostream& out_;
  bool leaves_nan_empty_;
};

// The type that the target most likely had.
ParquetColumn::Type type_of_labels(const std::vector<std::string>& labels) {
  if (as_integers(labels)) return ParquetColumn::Type::integer;
  return labels == std::vector<std::string>{"False", "True"} ? ParquetColumn::Type::boolean : ParquetColumn::Type::text;
}

class ParquetPredictions final : public PredictionTable {
 public:
  ParquetPredictions(const Task& task, const std::filesystem::path& out, const std::filesystem::path& input)
      : task_(task), file_(kindling::detail::create_parquet(out, input)) {}

  void begin(const std::vector<std::string>& id_names, int64_t targets) override {
    using enum ParquetColumn::Type;
    const auto prediction = task_.kind == TaskKind::regression ? float64 : type_of_labels(task_.targets.classes);
    for (const std::string& name : column_names(id_names, task_, targets)) {
      const int64_t after_ids = std::ssize(columns_) - std::ssize(id_names);
      columns_.push_back({name, after_ids < 0 ? as_in_source : (after_ids < targets ? prediction : float32)});
    }
    file_->write(columns_);
  }

  void add(const std::vector<std::vector<std::string>>& ids, const PredictorResult& predictions) override {
    std::vector<ParquetColumn> columns = columns_;
    auto column = columns.begin();
    for (const auto& cells : ids) column++->cells = cells;
    for (const at::Tensor& values : predictions.values.unbind(1)) {
      if (task_.kind == TaskKind::regression) {
        column++->numbers = values;
        continue;
      }
      const auto classes = values.accessor<int64_t, 1>();
      for (int64_t row = 0; row < classes.size(0); ++row) column->cells.push_back(class_label(task_, classes[row]));
      ++column;
    }
    for (int64_t i = 0; column != columns.end(); ++i) column++->numbers = predictions.probabilities.select(1, i);
    file_->write(columns);
  }

  void end() override { file_->close(); }

 private:
  const Task& task_;
  std::unique_ptr<kindling::detail::ParquetWriter> file_;
  /// Without rows.
  std::vector<ParquetColumn> columns_;
};

}  // namespace

std::optional<std::vector<int64_t>> as_integers(const std::vector<std::string>& labels) {
  std::vector<int64_t> values;
  for (const std::string& label : labels) {
    std::from_chars(label.data(), label.data() + label.size(), values.emplace_back());
    if (std::to_string(values.back()) != label) return std::nullopt;
  }
  return values;
}

std::unique_ptr<PredictionTable> csv_predictions(const Task& task, std::ostream& out, bool leaves_nan_empty) {
  return std::make_unique<CsvPredictions>(task, out, leaves_nan_empty);
}

std::unique_ptr<PredictionTable> parquet_predictions(const Task& task, const std::filesystem::path& out,
                                                     const std::filesystem::path& input) {
  return std::make_unique<ParquetPredictions>(task, out, input);
}

}  // namespace kindling::trainer::detail
