#include <kindling/engine/data/table/detail/record_encoder.hpp>

#include <cmath>
#include <limits>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/table/detail/dates.hpp>
#include <kindling/engine/data/table/detail/row_writer.hpp>

namespace kindling::detail {
namespace {

std::string record_text(const TableRecord::mapped_type& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return std::string(trim_cell(*text));
  if (const auto* integer = std::get_if<int64_t>(&value)) return std::to_string(*integer);
  return cell_text(std::get<double>(value));
}

}  // namespace

double RecordEncoder::value_of(const TableRecord::mapped_type& given, CellEncoder& encoder) const {
  if (const auto* number = std::get_if<double>(&given); number != nullptr && encoder.takes_numbers() &&
                                                        std::abs(*number) <= std::numeric_limits<float>::max() &&
                                                        is_missing_.numbers().empty())
    return *number + 0.0;  // The sum drops the sign of a zero.
  const std::string cell = record_text(given);
  if (!encoder.takes_numbers() && !encoder.takes_dates()) return encoder.place_of(cell, is_missing_);
  if (is_missing_(cell)) return std::nan("");
  if (encoder.takes_dates()) {
    DateOrderFinder finder;
    const bool needs_order = encoding_.date_order == DateOrder::automatic && finder.add(cell);
    const double seconds = parse_date(cell, needs_order ? finder.verdict() : encoding_.date_order);
    if (std::isnan(seconds)) throw InputError(date_fault(cell, encoding_.date_order), iso_advice);
    encoder.check_range(seconds, cell);
    return seconds;
  }
  const bool comma = encoding_.decimal == ',' && std::holds_alternative<std::string>(given);
  double value = parse_number(cell, comma ? ',' : '.');
  if (std::isnan(value)) value = parse_number(cell, comma ? '.' : ',');
  if (std::isnan(value)) value = encoder.tick_of(cell);
  if (std::isnan(value)) throw InputError(in_quotes(cell), " is not a number");
  return value;
}

Dataset RecordEncoder::operator()(const std::vector<TableRecord>& records) const {
  std::vector<CellEncoder> encoders = encoders_;
  std::vector<double> values;
  values.reserve(records.size() * encoders.size());
  for (size_t row = 0; row < records.size(); ++row) {
    for (CellEncoder& encoder : encoders) {
      const std::string& name = encoder.column->name;
      const auto found = records[row].find(name);
      if (found == records[row].end())
        throw InputError("record ", row, " (counting from 0) has no column ", in_quotes(name));
      try {
        values.push_back(value_of(found->second, encoder));
      } catch (const InputError& fault) {
        throw InputError("record ", row, " (counting from 0), column ", in_quotes(name), ": ", fault.what());
      }
      if (encoder.takes_numbers()) encoder.check_range(values.back(), {});
    }
  }
  RowWriter writer(encoding_, std::ssize(records), {});
  writer.add_all(values, encoders.size());
  warn_of_unseen("the records", encoders, encoding_.has_id_inputs());
  return writer.rows();
}

}  // namespace kindling::detail
