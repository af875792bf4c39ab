#include <kindling/engine/data/table/table_encoding.hpp>

#include <algorithm>
#include <cmath>
#include <span>

#include <ATen/ops/cat.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/table/detail/lost_labels.hpp>
#include <kindling/engine/data/table/detail/reader.hpp>
#include <kindling/engine/data/table/detail/row_writer.hpp>
#include <kindling/engine/io/detail/csv_text.hpp>

namespace kindling {
namespace {

using detail::in_quotes;

std::string with_plain_spaces(std::string text) {
  constexpr std::string_view no_break = "\u00a0";
  for (size_t at = text.find(no_break); at != std::string::npos; at = text.find(no_break, at))
    text.replace(at, no_break.size(), " ");
  return text;
}

// Turns one column's cells into what a RowWriter takes.
struct CellEncoder {
  explicit CellEncoder(const ColumnEncoding& encoding) : column(&encoding) {
    for (const std::string& label : encoding.labels) labels.add(label);
  }

  [[nodiscard]] bool takes_numbers() const { return column->type == ColumnEncoding::Type::number; }

  double place_of(std::string_view cell, const detail::MissingWords& is_missing) {
    if (column->type == ColumnEncoding::Type::category && is_missing(cell)) cell = {};
    int32_t place = labels.find_stored(detail::as_label(cell));
    if (place < 0) place = labels.find(with_plain_spaces(std::string(cell)));
    if (place < 0 && column->labels == std::vector<std::string>{"0", "1"}) {  // Training took them as numbers.
      const double number = detail::parse_number(cell, cell.find(',') == std::string_view::npos ? '.' : ',');
      if (number == 0 || number == 1) place = static_cast<int32_t>(number);
    }
    if (place < 0 && !cell.empty() && unseen++ == 0) first_unseen = in_quotes(cell);
    return place < 0 ? std::nan("") : place;
  }

  // Far is further from the training range than that is wide. An encoding of release 0.1.0 has only a deviation.
  void check_range(double value) {
    const double reach = 25 * column->scale;
    const auto [lowest, highest] = column->range.value_or(std::pair(column->offset - reach, column->offset + reach));
    const double margin = std::max(highest - lowest, column->scale);
    if ((value < lowest - margin || value > highest + margin) && unseen++ == 0)
      first_unseen = detail::number_text(value);
  }

  const ColumnEncoding* column;
  detail::Dictionary labels;
  size_t index = 0;
  /// Labels that training has not seen, or numbers far outside its range.
  int64_t unseen = 0;
  std::string first_unseen;
};

void warn_of_unseen(const std::string& origin, const std::vector<CellEncoder>& encoders, bool ids) {
  std::vector<std::string> labels;
  std::vector<std::string> numbers;
  for (const CellEncoder& each : encoders) {
    if (each.unseen == 0) continue;
    const auto& range = each.column->range;
    (each.takes_numbers() ? numbers : labels)
        .push_back(c10::str(detail::with_commas(each.unseen), " in ", in_quotes(each.column->name), " (the first is ",
                            each.first_unseen,
                            range ? c10::str(", and training had ", range->first, " to ", range->second) : "", ")"));
  }
  if (!labels.empty()) {
    warn(c10::str(origin, ids ? ": ids" : ": categories", " that training has not seen become ",
                  ids ? "the unknown id: " : "all zeros: ", detail::join(labels)));
  }
  if (!numbers.empty()) {
    warn(c10::str(origin,
                  ": some values are far outside the training range, so check their units: ", detail::join(numbers)));
  }
}

detail::CsvHints hints_from(const TableEncoding& encoding) {
  return {.names = detail::names_of(encoding.inputs),
          .likely_delimiter = encoding.delimiter,
          .likely_decimal = encoding.decimal,
          .encoding = encoding.text_encoding};
}

double encode_cell(detail::CsvReader& reader, CellEncoder& encoder, const detail::MissingWords& is_missing) {
  const std::string_view cell = reader.cell(encoder.index);
  if (!encoder.takes_numbers()) return encoder.place_of(cell, is_missing);
  if (is_missing(cell)) return std::nan("");
  const double value = reader.number(cell, encoder.index, reader.line());
  if (std::isnan(value)) {
    reader.fail_at(
        reader.line(), encoder.index, in_quotes(cell),
        detail::is_number(cell) ? " has another decimal mark than the rest of the file" : " is not a number");
  }
  return value;
}

// A number as the text that a file would have for it.
std::string record_text(const TableRecord::mapped_type& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return std::string(detail::trim_cell(*text));
  if (const auto* integer = std::get_if<int64_t>(&value)) return std::to_string(*integer);
  const double number = std::get<double>(value);
  if (std::isnan(number)) return {};
  const bool whole = number == std::floor(number) && std::abs(number) < 0x1p63;
  return whole ? std::to_string(static_cast<int64_t>(number)) : detail::number_text(number);
}

}  // namespace

int64_t TableEncoding::input_width() const {
  int64_t width = 0;
  for (const ColumnEncoding& column : inputs) width += column.width();
  return width;
}

bool TableEncoding::has_id_inputs() const { return !inputs.empty() && inputs[0].type == ColumnEncoding::Type::id; }

std::vector<std::string> TableEncoding::id_columns_in(const std::filesystem::path& path) const {
  if (id_columns.empty()) return {};
  if (std::error_code ignored; std::filesystem::is_other(path, ignored))
    throw InputError(path.string(), ": a table with id columns is read twice, so save it to a file instead of a pipe");
  detail::CsvHints hints = hints_from(*this);
  hints.warns_of_guess = false;  // Reading the rows will.
  const detail::CsvReader reader(path, hints);
  std::vector<std::string> names = id_columns;
  std::erase_if(names, [&](const std::string& name) { return !reader.has_column(name); });
  return names;
}

void TableEncoding::read(const std::filesystem::path& path, const TableReadOptions& options,
                         const std::function<void(const TableChunk&)>& take) const {
  const bool with_targets = options.with_targets;
  detail::CsvReader reader(path, hints_from(*this));
  const detail::MissingWords is_missing(missing);
  std::vector<CellEncoder> encoders(inputs.begin(), inputs.end());
  for (size_t i = 0; with_targets && i < targets.size(); ++i) encoders.emplace_back(targets[i]);
  const std::span<const CellEncoder> target_encoders = std::span(encoders).subspan(inputs.size());
  std::vector<size_t> numeric;
  for (CellEncoder& encoder : encoders) {
    encoder.index = reader.column(encoder.column->name);
    if (encoder.takes_numbers()) numeric.push_back(encoder.index);
  }
  reader.find_decimal(numeric, is_missing);
  std::vector<size_t> id_indices;
  for (const std::string& name : id_columns) {
    if (reader.has_column(name)) id_indices.push_back(reader.column(name));
  }

  const int64_t capacity = std::clamp<int64_t>((1 << 22) / std::max<int64_t>(input_width(), 1), 1, 8192);
  std::vector<double> values(encoders.size());
  int64_t rows = 0;
  double last_target = 0;
  double earlier_sum = 0;
  int64_t total_line = 0;
  detail::LostLabels lost_labels;
  for (bool more = true; more;) {
    detail::RowWriter writer(*this, capacity, options);
    std::vector<std::vector<std::string>> ids(id_indices.size());
    size_t id_bytes = 0;
    while (writer.size() < capacity && id_bytes < detail::most_row_bytes) {
      more = reader.next();
      if (!more) break;
      if (std::ranges::any_of(target_encoders, [&](const auto& each) { return is_missing(reader.cell(each.index)); })) {
        lost_labels.add(reader.cell(encoders.back().index));
        continue;
      }
      for (size_t i = 0; i < encoders.size(); ++i) {
        CellEncoder& each = encoders[i];
        values[i] = encode_cell(reader, each, is_missing);
        if (each.takes_numbers() && (i < inputs.size() || each.column->range)) each.check_range(values[i]);
        if (i < inputs.size()) continue;
        if (std::isnan(values[i]))
          reader.fail_at(reader.line(), each.index, "the label ", each.first_unseen,
                         " is not one of training's classes");
        if (target_kind == TargetKind::binary && values[i] != 0 && values[i] != 1)
          reader.fail_at(reader.line(), each.index, in_quotes(reader.cell(each.index)), " is neither 0 nor 1");
      }
      if (with_targets && target_kind == TargetKind::numbers) {
        total_line = ++rows > 2 && detail::CsvReader::names_total(reader.cell(0)) ? reader.line() : 0;
        earlier_sum += std::exchange(last_target, values.back());
      }
      writer.add(values.data());
      for (size_t i = 0; i < ids.size(); ++i) id_bytes += ids[i].emplace_back(reader.raw(id_indices[i])).size();
    }
    if (!more && total_line > 0) reader.refuse_total(total_line, encoders.back().index, last_target, earlier_sum);
    if (writer.size() > 0) take({writer.rows(), std::move(ids)});
  }
  warn_of_unseen(path.string() + (text_encoding.empty() ? "" : ", read in training's \"encoding\" " + text_encoding),
                 encoders, has_id_inputs());
  if (with_targets && !encoders.back().takes_numbers()) lost_labels.warn(path, targets.back().name, missing);
  if (!with_targets && reader.first_gap() > 0)
    warn(c10::str(path.string(), ": rows of only empty cells get no prediction; the first is line ",
                  reader.first_gap()));
}

Dataset TableEncoding::read(const std::filesystem::path& path, const TableReadOptions& options) const {
  std::map<std::string, std::vector<at::Tensor>> pieces;
  read(path, options, [&](const TableChunk& chunk) {
    for (const Column& column : chunk.rows) pieces[column.name].push_back(column.values);
  });
  if (pieces.empty())
    throw InputError(path.string(), ": there are no rows", options.with_targets ? " with a target" : "");
  Dataset rows;
  for (const auto& [name, tensors] : pieces) rows.add({name, at::cat(tensors)});
  return rows;
}

Dataset TableEncoding::encode(const std::vector<TableRecord>& records) const {
  const detail::MissingWords is_missing(missing);
  std::vector<CellEncoder> encoders(inputs.begin(), inputs.end());
  detail::RowWriter writer(*this, std::ssize(records), {});
  std::vector<double> values(inputs.size());
  for (const TableRecord& record : records) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto found = record.find(inputs[i].name);
      if (found == record.end())
        throw InputError("record ", writer.size(), " (counting from 0) has no column ", in_quotes(inputs[i].name));
      const std::string cell = record_text(found->second);
      if (!encoders[i].takes_numbers()) {
        values[i] = encoders[i].place_of(cell, is_missing);
      } else if (is_missing(cell)) {
        values[i] = std::nan("");
      } else {
        const bool comma = decimal == ',' && std::holds_alternative<std::string>(found->second);
        values[i] = detail::parse_number(cell, comma ? ',' : '.');
        if (std::isnan(values[i])) values[i] = detail::parse_number(cell, comma ? '.' : ',');
        if (std::isnan(values[i])) {
          throw InputError("record ", writer.size(), " (counting from 0), column ", in_quotes(inputs[i].name), ": ",
                           in_quotes(cell), " is not a number");
        }
        encoders[i].check_range(values[i]);
      }
    }
    writer.add(values.data());
  }
  warn_of_unseen("the records", encoders, has_id_inputs());
  return writer.rows();
}

}  // namespace kindling
