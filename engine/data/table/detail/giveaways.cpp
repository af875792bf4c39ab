#include <kindling/engine/data/table/detail/giveaways.hpp>

#include <algorithm>
#include <limits>

#include <kindling/engine/data/random.hpp>

namespace kindling::detail {
namespace {

using RowList = std::vector<const double*>;

// They are shuffled, since the file may well be sorted by the target.
RowList sample_of_training_rows(const ParsedTable& table, const RowParts& parts) {
  constexpr size_t enough = 2000;
  std::vector<std::pair<uint64_t, size_t>> drawn;
  const size_t stride = parts.size() / enough + 1;
  for (size_t row = 0; row < parts.size(); ++row) {
    if (parts[row] == train_part && mix(0, row) % stride == 0) drawn.emplace_back(mix(1, row), row);
  }
  std::ranges::sort(drawn);
  RowList rows(drawn.size());
  std::ranges::transform(drawn, rows.begin(), [&](const auto& each) { return table.rows[each.second]; });
  return rows;
}

// The error of guessing each row's target from the row before it.
double error_between_neighbours(const RowList& rows, const ParsedTable& table, size_t target) {
  const bool is_label = table.columns[target].type == ParsedColumn::Type::labels;
  double error = 0;
  for (size_t i = 1; i < rows.size(); ++i) {
    const double difference = rows[i][target] - rows[i - 1][target];
    error += is_label ? static_cast<double>(difference != 0) : difference * difference;
  }
  return error;
}

}  // namespace

// Sorted by a column that gives the target away, neighbouring rows have nearly the same target.
std::vector<std::string> find_giveaways(const ParsedTable& table, const RowParts& parts,
                                        std::span<const ColumnSource> inputs) {
  constexpr double max_error_share = 0.02;
  constexpr size_t min_rows = 50;
  constexpr size_t max_targets = 4;
  const RowList shuffled = sample_of_training_rows(table, parts);
  if (inputs.size() < 2 || shuffled.size() < min_rows) return {};
  std::vector<std::pair<size_t, double>> max_errors;
  for (size_t slot = 0; slot < table.columns.size() && max_errors.size() < max_targets; ++slot) {
    if (table.columns[slot].role == ParsedColumn::Role::target)
      max_errors.emplace_back(slot, max_error_share * error_between_neighbours(shuffled, table, slot));
  }

  std::vector<std::string> found;
  for (const ColumnSource& input : inputs) {
    if (table.columns[input.slot].role != ParsedColumn::Role::feature) continue;
    RowList rows = shuffled;
    std::ranges::stable_sort(rows, {}, [&](const double* row) {
      return std::isnan(row[input.slot]) ? std::numeric_limits<double>::infinity() : row[input.slot];
    });
    for (const auto& [target, max_error] : max_errors) {
      // Even a perfect column is wrong once at each border between two classes. With few rows for each, so is any.
      const auto borders = static_cast<double>(std::max<size_t>(table.columns[target].counts.size(), 1) - 1);
      if (borders > 4 * max_error || error_between_neighbours(rows, table, target) >= max_error + borders) continue;
      found.push_back(c10::str("the column ", in_quotes(table.columns[input.slot].name), " gives the target ",
                               in_quotes(table.columns[target].name), " away: it predicts it almost perfectly by itself",
                               R"(; if it is not known at the time of a prediction, list it in "ignore")"));
    }
  }
  return found;
}

}  // namespace kindling::detail
