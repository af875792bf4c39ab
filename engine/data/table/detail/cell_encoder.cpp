#include <kindling/engine/data/table/detail/cell_encoder.hpp>

#include <algorithm>
#include <cmath>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/io/detail/csv_text.hpp>

namespace kindling::detail {
namespace {

std::string with_plain_spaces(std::string text) {
  constexpr std::string_view no_break = "\u00a0";
  for (size_t at = text.find(no_break); at != std::string::npos; at = text.find(no_break, at))
    text.replace(at, no_break.size(), " ");
  return text;
}

// Programs spell their booleans in different ways. It is -1 unless the cell is one, and the labels have it.
int32_t place_of_boolean(std::string_view cell, const Dictionary& labels, bool blank_may_be_false) {
  using Spellings = std::array<std::string_view, 3>;
  constexpr Spellings yes{"True", "true", "TRUE"};
  constexpr Spellings no{"False", "false", "FALSE"};
  const auto place = [&](const Spellings& any) {
    return std::max({labels.find(any[0]), labels.find(any[1]), labels.find(any[2])});
  };
  if (std::ranges::count(yes, cell) > 0) return place(yes);
  if (std::ranges::count(no, cell) == 0) return -1;
  return blank_may_be_false && place(no) < 0 && place(yes) >= 0 ? labels.find("") : place(no);
}

}  // namespace

CellEncoder::CellEncoder(const ColumnEncoding& encoding) : column(&encoding) {
  for (const std::string& label : encoding.labels) labels.add(label);
}

double CellEncoder::place_of(std::string_view cell, const MissingWords& is_missing) {
  if (column->type != ColumnEncoding::Type::id && is_missing(cell)) cell = {};
  int32_t place = labels.find_stored(as_label(cell));
  if (place < 0) place = labels.find(with_plain_spaces(std::string(cell)));
  if (place < 0) place = place_of_boolean(cell, labels, column->type == ColumnEncoding::Type::category_id);
  if (place < 0 && column->labels == std::vector<std::string>{"0", "1"}) {  // Training took them as numbers.
    const double number = parse_number(cell, cell.find(',') == std::string_view::npos ? '.' : ',');
    if (number == 0 || number == 1) place = static_cast<int32_t>(number);
  }
  if (place < 0 && !cell.empty() && unseen++ == 0) first_unseen = in_quotes(cell);
  return place < 0 ? std::nan("") : place;
}

// An encoding of release 0.1.0 has no range, but only a deviation.
void CellEncoder::check_range(double value, std::string_view cell) {
  constexpr double seconds_per_year = 365 * 86'400;
  const double reach = 25 * column->scale;
  const auto [lowest, highest] = column->range.value_or(std::pair(column->offset - reach, column->offset + reach));
  const double margin = std::max({highest - lowest, column->scale, takes_dates() ? seconds_per_year : 0});
  if ((value < lowest - margin || value > highest + margin) && unseen++ == 0)
    first_unseen = takes_dates() ? in_quotes(cell) : number_text(value);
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
