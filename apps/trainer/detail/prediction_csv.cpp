#include <kindling/apps/trainer/detail/prediction_csv.hpp>

#include <cmath>

#include <kindling/apps/trainer/detail/objective.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/io/detail/csv_text.hpp>

namespace kindling::trainer::detail {
namespace {

using kindling::detail::csv_cell;
using kindling::detail::number_text;

std::string target_name(const Task& task, int64_t index) {
  return index < std::ssize(task.targets.names) ? task.targets.names[index] : std::to_string(index);
}

// The model computes in float32, so more digits would be noise, unless they go to a large offset such as a date's.
std::string quantity_text(double value, const Task& task, int64_t target) {
  const TargetMeaning& meaning = task.targets;
  const bool is_far_out = !meaning.scales.empty() && std::abs(meaning.offsets[target]) > 100 * meaning.scales[target];
  return is_far_out ? number_text(value) : number_text(static_cast<float>(value));
}

}  // namespace

std::string prediction_header(const std::vector<std::string>& id_names, const Task& task, int64_t targets) {
  std::vector<std::string> names = id_names;
  for (int64_t i = 0; i < targets; ++i)
    names.push_back(targets == 1 ? "prediction" : "prediction_" + target_name(task, i));
  const int64_t probabilities = task.kind == TaskKind::binary && targets > 1 ? targets : class_count(task);
  if (task.targets.is_next_token) names.emplace_back("probability");
  for (int64_t i = 0; task.label_shape.empty() && i < probabilities; ++i)
    names.push_back("probability_" + (targets > 1 ? target_name(task, i) : class_label(task, i)));
  for (std::string& name : names) name = csv_cell(name);
  return kindling::detail::join(names, ",") + '\n';
}

void append_predictions(const std::vector<std::vector<std::string>>& ids, const PredictorResult& predictions,
                        const Task& task, std::string& text) {
  const at::Tensor as_doubles = predictions.values.to(at::kDouble);
  const auto values = as_doubles.accessor<double, 2>();
  const at::Tensor shares =
      predictions.probabilities.defined() ? predictions.probabilities : as_doubles.narrow(1, 0, 0);
  const auto probabilities = shares.accessor<double, 2>();
  for (int64_t row = 0; row < values.size(0); ++row) {
    for (const auto& column : ids) text += kindling::detail::csv_id_cell(column[row]) + ',';
    for (int64_t i = 0; i < values.size(1); ++i) {
      text += task.kind == TaskKind::regression ? quantity_text(values[row][i], task, i)
                                                : csv_cell(class_label(task, std::llround(values[row][i])));
      text += ',';
    }
    for (int64_t i = 0; i < probabilities.size(1); ++i)
      text += number_text(static_cast<float>(probabilities[row][i])) + ',';
    text.back() = '\n';
  }
}

}  // namespace kindling::trainer::detail
