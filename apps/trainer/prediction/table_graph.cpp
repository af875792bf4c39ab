#include <kindling/apps/trainer/prediction/table_graph.hpp>

#include <cmath>
#include <string_view>

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/scalar_tensor.h>
#include <nlohmann/json.hpp>

#include <kindling/engine/data/table/detail/cell_encoder.hpp>
#include <kindling/engine/data/table/detail/dates.hpp>
#include <kindling/engine/data/table/detail/rich_inputs.hpp>

namespace kindling::trainer::detail {
namespace {

// ONNX can only look texts up, so this lists the usual spellings that `predict` takes for each label.
std::map<std::string, int64_t> label_codes(kindling::detail::CellEncoder& encoder, const TableEncoding& encoding) {
  const kindling::detail::MissingWords is_missing(encoding.missing);
  std::vector<std::string> cells{"", "0", "0.0"};
  for (const std::string_view word : {"true", "false", "yes", "no"}) {
    for (size_t capitals = 0; capitals < size_t{1} << word.size(); ++capitals) {
      std::string& cell = cells.emplace_back(word);
      for (size_t i = 0; i < cell.size(); ++i) {
        if ((capitals >> i) % 2 == 1) cell[i] = static_cast<char>(cell[i] - 'a' + 'A');
      }
    }
  }
  cells.insert(cells.end(), encoding.missing.begin(), encoding.missing.end());
  for (const std::string& label : encoder.column->labels) {
    cells.insert(cells.end(), {label, label + ".0"});
  }
  std::map<std::string, int64_t> codes;
  for (const std::string& cell : cells) {
    if (const double place = encoder.place_of(cell, is_missing); !std::isnan(place)) codes[cell] = std::llround(place);
  }
  return codes;
}

// The values of those `missing` words that are plain numbers or dates, such as -999. "0%" and "000" do not stand for 0.
std::vector<double> missing_markers(const ColumnEncoding& column, const TableEncoding& encoding) {
  namespace cells = kindling::detail;
  const cells::CellEncoder encoder(column);
  std::vector<double> markers;
  for (const std::string& listed : encoding.missing) {
    const std::string_view word = cells::trim_cell(listed);
    double value = std::nan("");
    if (encoder.takes_dates()) {
      value = cells::parse_date(word, encoding.date_order);
    } else if (encoder.takes_numbers() && word.find_first_not_of("0123456789+-.,eE") == std::string_view::npos &&
               !(word.starts_with('0') && word.find_first_of("0123456789", 1) == 1)) {
      value = cells::parse_number(word, encoding.decimal == ',' ? ',' : '.');
    }
    if (!std::isnan(value)) markers.push_back(value);
  }
  return markers;
}

// [rows, width].
at::Tensor encode_column(const ColumnEncoding& column, const at::Tensor& cells) {
  using enum ColumnEncoding::Type;
  if (column.type == robust_number || column.type == date) return kindling::detail::rich_inputs(column, cells);
  const at::Tensor values = cells.unsqueeze(1);
  if (column.type == number) return values.sub(column.offset).div(column.scale).masked_fill(values.isnan(), 0);
  return column.type == category ? values.eq(at::arange(column.width())) : values.add(1);
}

}  // namespace

std::vector<kindling::detail::onnx::Input> column_inputs(const TableEncoding& encoding) {
  std::vector<kindling::detail::onnx::Input> inputs;
  for (const ColumnEncoding& column : encoding.inputs) {
    if (kindling::detail::CellEncoder encoder(column); encoder.takes_dates()) {
      inputs.push_back({column.name, at::scalar_tensor(0, at::kDouble), std::nullopt,
                        "A date, as the seconds since 1970-01-01 00:00 UTC. A time without a zone counts as UTC, and a "
                        "time of day without a date as on that first day. NaN is a blank."});
    } else if (encoder.takes_numbers()) {
      inputs.push_back({column.name, at::scalar_tensor(0, at::kDouble), std::nullopt,
                        "A number in the column's own units; 12% is 0.12. NaN is a blank."});
    } else {
      inputs.push_back({column.name, at::scalar_tensor(0, at::kLong), label_codes(encoder, encoding),
                        "The cell's text, without spaces around it. The empty text is a blank."});
    }
  }
  return inputs;
}

std::string cell_rules(const TableEncoding& encoding) {
  auto columns = nlohmann::json::object();
  for (const ColumnEncoding& column : encoding.inputs) {
    const kindling::detail::CellEncoder encoder(column);
    const char* kind = column.type == ColumnEncoding::Type::id ? "id" : "category";
    if (encoder.takes_numbers() || encoder.takes_dates()) kind = encoder.takes_dates() ? "date" : "number";
    columns[column.name] = {{"kind", kind}, {"labels", column.labels}, {"markers", missing_markers(column, encoding)}};
    if (kindling::detail::takes_zero_as_blank(column)) columns[column.name]["tick"] = column.offset;
  }
  const nlohmann::json saved = encoding.to_json();
  nlohmann::json rules{{"columns", columns}};
  for (const char* key : {"missing", "delimiter", "decimal", "date_order"}) rules[key] = saved.at(key);
  return rules.dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace);
}

at::Tensor encode_columns(const TableEncoding& encoding, const std::vector<at::Tensor>& columns) {
  std::vector<at::Tensor> parts;
  parts.reserve(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    at::Tensor cells = columns[i];
    for (const double marker : missing_markers(encoding.inputs[i], encoding))
      cells = cells.masked_fill(cells.eq(marker), std::nan(""));
    parts.push_back(encode_column(encoding.inputs[i], cells).to(encoding.has_id_inputs() ? at::kLong : at::kFloat));
  }
  return at::cat(parts, 1);
}

}  // namespace kindling::trainer::detail
