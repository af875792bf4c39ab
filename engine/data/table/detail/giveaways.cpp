#include <kindling/engine/data/table/detail/giveaways.hpp>

#include <algorithm>
#include <cmath>
#include <ranges>

#include <kindling/engine/base/detail/excerpt.hpp>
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

// The places of the rows that have a value in that slot, from the lowest on. Ties keep their order.
std::vector<size_t> rows_by_value(const RowList& rows, size_t slot) {
  std::vector<std::pair<double, size_t>> values;
  for (size_t row = 0; row < rows.size(); ++row) {
    if (!std::isnan(rows[row][slot])) values.emplace_back(rows[row][slot], row);
  }
  std::ranges::stable_sort(values, {}, &std::pair<double, size_t>::first);
  const auto places = std::views::values(values);
  return {places.begin(), places.end()};
}

// One target of the sample's rows.
class SampledTarget {
 public:
  // A number counts by its rank, or else the largest few would decide everything.
  SampledTarget(const RowList& rows, const ParsedColumn& column, size_t slot) : column_(&column), values_(rows.size()) {
    std::ranges::transform(rows, values_.begin(), [&](const double* row) { return row[slot]; });
    std::vector<double> sorted = values_;
    std::ranges::sort(sorted);
    for (double& value : values_) value = static_cast<double>(std::ranges::lower_bound(sorted, value) - sorted.begin());
  }

  [[nodiscard]] const std::string& name() const { return column_->name; }

  // Whether neighbours in this order of some rows have nearly the same target, unlike those in the sample's own order.
  [[nodiscard]] bool follows(const std::vector<size_t>& order) const {
    constexpr double max_error_share = 0.02;
    if (order.size() < min_rows) return false;
    const double error = error_between_neighbours(order);
    std::vector<char> is_listed(values_.size());
    for (const size_t row : order) is_listed[row] = 1;
    std::vector<size_t> own_order;
    for (size_t row = 0; row < is_listed.size(); ++row) {
      if (is_listed[row] != 0) own_order.push_back(row);
    }
    const double blind_error = error_between_neighbours(own_order);
    // Even a perfect column is wrong once at each border between two classes.
    const auto borders = static_cast<double>(std::max<size_t>(column_->counts.size(), 1) - 1);
    return blind_error > 4 * borders && error <= max_error_share * blind_error + borders;
  }

 private:
  static constexpr size_t min_rows = 50;

  [[nodiscard]] double error_between_neighbours(const std::vector<size_t>& order) const {
    const bool is_label = column_->type == ParsedColumn::Type::labels;
    double error = 0;
    for (size_t i = 1; i < order.size(); ++i) {
      const double difference = values_[order[i]] - values_[order[i - 1]];
      error += is_label ? static_cast<double>(difference != 0) : difference * difference;
    }
    return error;
  }

  const ParsedColumn* column_;
  std::vector<double> values_;
};

}  // namespace

std::vector<std::string> find_giveaways(const ParsedTable& table, const RowParts& parts,
                                        std::span<const ColumnSource> inputs) {
  constexpr size_t max_targets = 4;
  if (inputs.size() < 2) return {};
  const RowList rows = sample_of_training_rows(table, parts);
  std::vector<SampledTarget> targets;
  for (size_t slot = 0; slot < table.columns.size() && targets.size() < max_targets; ++slot) {
    if (table.columns[slot].role == ParsedColumn::Role::target) targets.emplace_back(rows, table.columns[slot], slot);
  }

  std::vector<std::string> found;
  for (const ColumnSource& input : inputs) {
    const ParsedColumn& column = table.columns[input.slot];
    // Any slow trend follows its date, which is still known beforehand.
    if (column.role != ParsedColumn::Role::feature || column.type == ParsedColumn::Type::dates) continue;
    const std::vector<size_t> filled = rows_by_value(rows, input.slot);
    std::vector<size_t> order = filled;
    for (size_t row = 0; row < rows.size(); ++row) {
      if (std::isnan(rows[row][input.slot])) order.push_back(row);
    }
    // The blanks may be what tells the target, or they may be holes in a copy of it.
    const bool has_few_blanks = filled.size() < rows.size() && 2 * filled.size() > rows.size();
    for (const SampledTarget& target : targets) {
      if (!target.follows(order) && !(has_few_blanks && target.follows(filled))) continue;
      found.push_back(c10::str("the column ", in_quotes(column.name), " gives the target ", in_quotes(target.name()),
                               " away: it predicts it almost perfectly by itself",
                               R"(; if it is not known at the time of a prediction, list it in "ignore")"));
    }
  }
  return found;
}

}  // namespace kindling::detail
