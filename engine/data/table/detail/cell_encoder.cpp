#include <kindling/engine/data/table/detail/cell_encoder.hpp>

#include <algorithm>
#include <cmath>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/table/detail/labels.hpp>
#include <kindling/engine/data/table/detail/rich_inputs.hpp>
#include <kindling/engine/io/detail/csv_text.hpp>

namespace kindling::detail {

CellEncoder::CellEncoder(const ColumnEncoding& encoding) : column(&encoding) {
  const auto places = std::make_shared<Dictionary>();
  for (const std::string& label : encoding.labels) places->add(label);
  labels = places;
}

int32_t CellEncoder::place_of_other_spelling(std::string_view cell) {
  const auto& all = column->labels;
  if (column->type == ColumnEncoding::Type::id) return -1;
  if (folds_case || truth_of(cell).has_value()) {
    for (size_t i = by_key_.empty() ? 0 : all.size(); i < all.size(); ++i)
      by_key_.emplace(label_key(all[i], folds_case ? LabelCase::fold : LabelCase::automatic), i);
    if (const auto found = by_key_.find(label_key(cell, LabelCase::fold)); found != by_key_.end()) return found->second;
  }
  // In a column of ticks and blanks, these are boxes that are not ticked.
  const bool is_no = as_label(cell) == "0" || truth_of(cell) == false;
  return is_no && all.size() == 2 && all[1].empty() && truth_of(all[0]) != false ? 1 : -1;
}

double CellEncoder::tick_of(std::string_view cell) const {
  const std::optional<bool> truth = truth_of(cell);
  if (!truth || !takes_zero_as_blank(*column)) return std::nan("");
  return *truth ? column->offset : 0;
}

double CellEncoder::place_of(std::string_view cell, const MissingWords& is_missing) {
  if (column->type != ColumnEncoding::Type::id && is_missing(cell)) cell = {};
  int32_t place = labels->find(as_label(cell));
  if (place < 0) place = labels->find(with_plain_spaces(std::string(cell)));
  if (place < 0) place = place_of_other_spelling(cell);
  if (place < 0 && column->labels == std::vector<std::string>{"0", "1"}) {  // Training took them as numbers.
    const double number = parse_number(cell, cell.find(',') == std::string_view::npos ? '.' : ',');
    if (number == 0 || number == 1) place = static_cast<int32_t>(number);
  }
  if (place < 0 && !cell.empty() && unseen++ == 0) first_unseen = in_quotes(cell);
  return place < 0 ? std::nan("") : place;
}

// A stored encoding may have no range, but only a deviation.
void CellEncoder::check_range(double value, std::string_view cell) {
  constexpr double seconds_per_year = 365 * 86'400;
  const double reach = 25 * column->scale;
  const auto [lowest, highest] = column->range.value_or(std::pair(column->offset - reach, column->offset + reach));
  const double margin = std::max({highest - lowest, column->scale, takes_dates() ? seconds_per_year : 0});
  if ((value < lowest - margin || value > highest + margin) && unseen++ == 0)
    first_unseen = takes_dates() ? in_quotes(trim_cell(cell)) : number_text(value);
}

void warn_of_unseen(const std::string& origin, const std::vector<CellEncoder>& encoders, bool ids) {
  std::vector<std::string> labels;
  std::vector<std::string> numbers;
  for (const CellEncoder& each : encoders) {
    if (each.unseen == 0) continue;
    const auto range = each.takes_dates() ? std::nullopt : each.column->range;
    (each.takes_numbers() || each.takes_dates() ? numbers : labels)
        .push_back(c10::str(with_commas(each.unseen), " in ", in_quotes(each.column->name), " (the first is ",
                            each.first_unseen,
                            range ? c10::str(", and training had ", range->first, " to ", range->second) : "", ")"));
  }
  if (!labels.empty()) {
    const auto is_embedded = [](const CellEncoder& each) {
      return each.column->type == ColumnEncoding::Type::category_id;
    };
    warn(
        c10::str(origin, ids ? ": ids" : ": categories", " that training has not seen become ",
                 ids || std::ranges::any_of(encoders, is_embedded) ? "the unknown id: " : "all zeros: ", join(labels)));
  }
  if (!numbers.empty()) {
    warn(c10::str(origin, ": some values are far outside the training range, so check their units: ", join(numbers)));
  }
}

}  // namespace kindling::detail
