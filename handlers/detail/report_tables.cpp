#include <kindling/handlers/detail/report_tables.hpp>

#include <algorithm>
#include <cmath>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/handlers/detail/report_markup.hpp>

namespace kindling::detail {
namespace {

std::vector<std::string> axis_labels(int64_t size, const std::vector<std::string>& class_names) {
  std::vector<std::string> labels;
  labels.reserve(size);
  for (int64_t index = 0; index < size; ++index)
    labels.push_back(std::ssize(class_names) == size ? html_escape(class_names[index]) : std::to_string(index));
  return labels;
}

// A value's magnitude in percent of the largest finite one.
auto percent_of_largest(const std::vector<double>& values) {
  double largest = 0;
  for (const double value : values) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  return [largest](double value) { return std::isfinite(value) && largest > 0 ? std::abs(value) / largest * 100 : 0; };
}

std::string bar_table(const std::vector<double>& values, const std::vector<std::string>& names) {
  const auto labels = axis_labels(std::ssize(values), names);
  const auto percent = percent_of_largest(values);
  std::string rows;
  for (size_t index = 0; index < labels.size(); ++index) {
    const double value = values[index];
    rows += c10::str("<tr><th>", labels[index], "</th><td>", readable_number(value),
                     "</td><td class=\"bar\"><div style=\"width:", std::lround(percent(value)), "%\"></div></td></tr>");
  }
  return html_element("table", rows);
}

std::string heat_table(const ReportTensor& tensor, const std::vector<std::string>& class_names) {
  const auto down = axis_labels(tensor.shape[0], class_names);
  const auto across = axis_labels(tensor.shape[1], class_names);
  const auto percent = percent_of_largest(tensor.values);
  std::string head = "<th></th>";
  for (const std::string& label : across) head += html_element("th", label);
  std::string rows = html_element("thead", html_element("tr", head));
  auto value = tensor.values.begin();
  for (const std::string& label : down) {
    std::string cells = html_element("th", label);
    for (const std::string& column : across) {
      // The root lets rare confusions show beside the diagonal.
      cells += html_element("td", readable_number(*value),
                            c10::str("title=\"", label, " → ", column, "\" style=\"background:rgba(var(--heat),",
                                     std::lround(6 * std::sqrt(percent(*value))), "%)\""));
      ++value;
    }
    rows += html_element("tr", cells);
  }
  const bool is_wide = std::ranges::any_of(across, [](const std::string& label) { return label.size() > 4; });
  return html_element("table", rows, is_wide ? "class=\"heat upright\"" : "class=\"heat\"");
}

}  // namespace

std::string facts_card(const std::string& title, const std::vector<NamedText>& facts) {
  std::string rows;
  for (const auto& [label, text] : facts)
    rows += html_element("tr", html_element("th", html_escape(label)) + html_element("td", html_escape(text)));
  return html_card(title, {}, html_element("table", rows, "class=\"facts\""));
}

std::string bars_card(const std::string& title, const std::string& note, const std::vector<std::string>& names,
                      const std::vector<double>& values) {
  return html_card(title, note, html_element("div", bar_table(values, names), "class=\"scroll long\""));
}

std::string table_card(const std::string& title, const std::string& note,
                       const std::vector<std::vector<std::string>>& rows) {
  constexpr size_t narrow_columns = 4;
  std::string table;
  for (const std::vector<std::string>& row : rows) {
    std::string cells;
    for (const std::string& cell : row)
      cells += html_element(table.empty() || cells.empty() ? "th" : "td", html_escape(cell));
    table += html_element("tr", cells) + '\n';
  }
  table = html_element("table", table, rows.front().size() > narrow_columns ? "class=\"rows\"" : "");
  return html_card(title, note, html_element("div", table, "class=\"scroll\""));
}

std::string epochs_card(const ReportHistory& history) {
  std::vector<ReportRow> rows = history.epochs().items;
  const ReportRow* best = history.best() != nullptr ? &*history.best()->row : nullptr;
  if (best != nullptr && best->ends_epoch) {
    const auto place = std::ranges::lower_bound(rows, best->step, {}, &ReportRow::step);
    if (place == rows.end() || place->step != best->step) rows.insert(place, *best);
  }
  std::vector<size_t> columns;
  for (size_t index = 0; index < history.curves().size(); ++index) {
    if (std::ranges::any_of(rows, [&](const ReportRow& row) { return row.value(index).has_value(); }))
      columns.push_back(index);
  }
  std::ranges::stable_partition(columns, [&](size_t index) {
    return history.curves()[index].name != report_rate && history.curves()[index].name != report_seconds;
  });

  std::string head = "<th>epoch</th><th>step</th>";
  for (const size_t index : columns) head += html_element("th", html_escape(history.curves()[index].name));
  std::string table = html_element("thead", html_element("tr", head));
  for (const ReportRow& row : rows) {
    std::string cells = html_element("td", with_commas(row.epoch)) + html_element("td", with_commas(row.step));
    for (const size_t index : columns)
      cells += html_element("td", row.value(index) ? readable_number(*row.value(index)) : "");
    table += html_element("tr", cells, best != nullptr && best->step == row.step ? "class=\"best\"" : "") + '\n';
  }
  std::string card = html_element("div", html_element("table", table), "class=\"scroll long\"");
  if (const int64_t stride = history.epochs().stride; stride > 1) {
    card +=
        c10::str("<p class=\"note\">One epoch in ", stride, " is listed, with the first, the best and the last.</p>");
  }
  return html_element("div", card, "class=\"card\"");
}

std::string tensor_card(const ReportTensor& tensor, const std::vector<std::string>& class_names) {
  const auto& shape = tensor.shape;
  const bool is_matrix = shape.size() == 2 && shape[1] > 0 && shape[0] <= ReportTensor::most_classes &&
                         shape[0] * shape[1] == std::ssize(tensor.values);
  const auto is_count = [](double value) { return value >= 0 && value == std::round(value); };
  std::string note = c10::str("At epoch ", tensor.epoch, '.');
  std::string table;
  if (tensor.values.empty()) {
    note += c10::str(" Its shape is ", at::IntArrayRef(shape), ". Only vectors and matrices of 1 to ",
                     ReportTensor::most_classes, " classes are shown.");
  } else if (is_matrix) {
    const bool is_confusion = shape[0] == shape[1] && (std::ranges::all_of(tensor.values, is_count) ||
                                                       tensor.name.find("confusion") != std::string::npos);
    if (is_confusion) note += " Rows are the true class, and columns the predicted one.";
    table = heat_table(tensor, class_names);
  } else {
    table = bar_table(tensor.values, class_names);
  }
  return html_card(tensor.name, note, html_element("div", table, "class=\"scroll\""));
}

}  // namespace kindling::detail
