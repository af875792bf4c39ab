#include <kindling/engine/data/table/table_encoding.hpp>

#include <algorithm>
#include <cmath>
#include <span>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/detail/mapped.hpp>
#include <kindling/engine/data/detail/shard_list.hpp>
#include <kindling/engine/data/table/detail/cell_encoder.hpp>
#include <kindling/engine/data/table/detail/dates.hpp>
#include <kindling/engine/data/table/detail/footer.hpp>
#include <kindling/engine/data/table/detail/further_files.hpp>
#include <kindling/engine/data/table/detail/labels.hpp>
#include <kindling/engine/data/table/detail/record_encoder.hpp>
#include <kindling/engine/data/table/detail/row_writer.hpp>
#include <kindling/engine/data/table/files/detail/rows.hpp>

namespace kindling {
namespace {

using detail::CellEncoder;
using detail::in_quotes;
using detail::iso_advice;

// The order of a further file's dates. A run that was trained on ISO dates has none, and the file's own then counts.
struct FileDates {
  double encode(const detail::TableReader& reader, size_t column) {
    const std::string_view cell = reader.cell(column);
    double seconds = detail::parse_date(cell, order);
    if (std::isnan(seconds) && order == DateOrder::automatic && detail::is_date(cell, order)) {
      order = detail::find_date_order(encoding, path, options, cell);
      seconds = detail::parse_date(cell, order);
    }
    if (std::isnan(seconds)) reader.fail_at(reader.line(), column, detail::date_fault(cell, order), iso_advice);
    return seconds;
  }

  const TableEncoding& encoding;
  const Shards& path;
  const TableReadOptions& options;
  DateOrder order = encoding.date_order;
};

double encode_cell(detail::TableReader& reader, CellEncoder& encoder, const detail::MissingWords& is_missing,
                   FileDates& dates) {
  if (const double number = reader.stored_number(encoder.index); !std::isnan(number) && encoder.takes_numbers())
    return number;
  const std::string_view cell = reader.cell(encoder.index);
  if (encoder.takes_dates()) return is_missing(cell) ? std::nan("") : dates.encode(reader, encoder.index);
  if (!encoder.takes_numbers()) return encoder.place_of(cell, is_missing);
  if (is_missing(cell)) return std::nan("");
  double value = reader.number(cell, encoder.index, reader.line());
  if (std::isnan(value)) value = encoder.tick_of(cell);
  if (std::isnan(value)) {
    reader.fail_at(reader.line(), encoder.index, in_quotes(cell),
                   detail::is_number(cell) ? " has another decimal mark than the rest of the file" : " is not a number",
                   detail::Footer::advice_for(cell));
  }
  return value;
}

// A column may have been left empty by mistake, and the model then goes without it.
void warn_of_blanks(const std::string& origin, const std::vector<CellEncoder>& encoders,
                    const std::vector<int64_t>& blanks, int64_t rows) {
  constexpr int64_t min_rows = 10;
  std::vector<std::string> names;
  for (size_t i = 0; i < blanks.size() && rows >= min_rows; ++i) {
    const ColumnEncoding& column = *encoders[i].column;
    const bool is_usual = column.flags_missing || (!column.labels.empty() && column.labels.back().empty());
    if (!is_usual && 10 * blanks[i] > 9 * rows) names.push_back(in_quotes(column.name));
  }
  if (!names.empty())
    warn(c10::str(origin, ": these columns are blank in all or nearly all rows: ", detail::short_list(names)));
}

}  // namespace

int64_t TableEncoding::input_width() const {
  int64_t width = 0;
  for (const ColumnEncoding& column : inputs) width += column.width();
  return width;
}

bool TableEncoding::has_id_inputs() const { return !inputs.empty() && inputs[0].type == ColumnEncoding::Type::id; }

std::vector<std::string> TableEncoding::id_columns_in(const Shards& path, const TableReadOptions& options) const {
  if (id_columns.empty()) return {};
  if (detail::has_pipe(path))
    throw InputError(path.string(), ": a table with id columns is read twice, so save it to a file instead of a pipe");
  const auto reader = detail::open_like(*this, path, options);
  std::vector<std::string> names = id_columns;
  std::erase_if(names, [&](const std::string& name) { return !reader->has_column(name); });
  return names;
}

void TableEncoding::read(const Shards& path, const TableReadOptions& options,
                         const std::function<void(const TableChunk&)>& take) const {
  const bool with_targets = options.with_targets;
  const auto opened = detail::open_like(*this, path, options);
  detail::TableReader& reader = *opened;
  const detail::MissingWords is_missing(missing);
  std::vector<CellEncoder> encoders(inputs.begin(), inputs.end());
  for (size_t i = 0; with_targets && i < targets.size(); ++i)
    encoders.emplace_back(targets[i]).folds_case = label_case == LabelCase::fold;
  const std::span<const CellEncoder> target_encoders = std::span(encoders).subspan(inputs.size());
  std::vector<size_t> numeric;
  for (CellEncoder& encoder : encoders) {
    encoder.index = reader.column(encoder.column->name);
    if (encoder.takes_numbers()) numeric.push_back(encoder.index);
  }
  std::vector<size_t> id_indices;
  for (const std::string& name : id_columns) {
    if (reader.has_column(name)) id_indices.push_back(reader.column(name));
  }
  std::vector<size_t> selected = id_indices;
  for (const CellEncoder& encoder : encoders) selected.push_back(encoder.index);
  reader.keeps_empty_rows = !with_targets;
  reader.select(selected, numeric, is_missing);

  const int64_t capacity = std::clamp<int64_t>((1 << 22) / std::max<int64_t>(input_width(), 1), 1, 8192);
  std::vector<double> cells;
  int64_t rows = 0;
  int64_t without_target = 0;
  std::vector<int64_t> blanks(inputs.size());
  detail::Footer footer;
  FileDates dates{*this, path, options};
  const bool doubts_markers = with_targets && !missing_is_certain && detail::marker_may_be_class(targets.back().labels);
  const auto is_lacking = [&](const CellEncoder& target) {
    return std::isnan(reader.stored_number(target.index)) && is_missing(reader.cell(target.index));
  };
  for (bool more = true; more;) {
    detail::RowWriter writer(*this, capacity, options);
    std::vector<std::vector<std::string>> ids(id_indices.size());
    size_t id_bytes = 0;
    cells.clear();
    while (cells.size() < capacity * encoders.size() && id_bytes < detail::most_row_bytes) {
      more = reader.next();
      if (!more) break;
      if (std::ranges::any_of(target_encoders, is_lacking)) {
        if (const size_t target = encoders.back().index; doubts_markers && !reader.cell(target).empty())
          reader.fail_at(reader.line(), target, detail::marker_fault(reader.cell(target)), "; or empty the cell");
        ++without_target;
        continue;
      }
      cells.resize(cells.size() + encoders.size());
      const std::span<double> values = std::span(cells).last(encoders.size());
      for (size_t i = 0; i < encoders.size(); ++i) {
        CellEncoder& each = encoders[i];
        values[i] = encode_cell(reader, each, is_missing, dates);
        if (each.column->range || (each.takes_numbers() && i < inputs.size()))
          each.check_range(values[i], reader.stored_text(each.index));
        if (i < inputs.size()) {
          if (std::isnan(values[i]) && is_missing(reader.cell(each.index))) ++blanks[i];
          continue;
        }
        if (std::isnan(values[i]))
          reader.fail_at(
              reader.line(), each.index, "the label ", each.first_unseen,
              " is not one of training's classes: ", detail::printable(detail::short_list(each.column->labels)));
        if (target_kind == TargetKind::binary && values[i] != 0 && values[i] != 1)
          reader.fail_at(reader.line(), each.index, in_quotes(reader.cell(each.index)), " is neither 0 nor 1");
      }
      ++rows;
      if (with_targets && target_kind == TargetKind::numbers)
        footer.add(values.back(),
                   detail::Footer::is_named_by(detail::trim_cell(reader.stored_text(0))) ? reader.line() : 0);
      for (size_t i = 0; i < ids.size(); ++i) id_bytes += ids[i].emplace_back(reader.raw(id_indices[i])).size();
    }
    if (!more) footer.refuse(reader, encoders.back().index);
    writer.add_all(cells, encoders.size());
    if (writer.size() > 0) take({writer.rows(), std::move(ids)});
  }
  const bool assumes_encoding = options.encoding.empty() && !text_encoding.empty();
  warn_of_unseen(path.string() + (assumes_encoding ? ", read in training's \"encoding\" " + text_encoding +
                                                         " (--encoding names another)"
                                                   : ""),
                 encoders, has_id_inputs());
  warn_of_blanks(path.string(), encoders, blanks, rows);
  if (without_target > 0)
    warn(c10::str(path.string(), ": ", detail::counted(without_target, "row"), " with no target left out"));
}

Dataset TableEncoding::read(const Shards& path, const TableReadOptions& options) const {
  std::map<std::string, detail::GrowingRows> pieces;
  read(path, options, [&](const TableChunk& chunk) {
    for (const Column& column : chunk.rows) pieces[column.name].add(column.values);
  });
  if (pieces.empty())
    throw InputError(path.string(), ": there are no rows", options.with_targets ? " with a target" : "");
  Dataset rows;
  for (const auto& [name, column] : pieces) rows.add({name, column.rows()});
  return rows;
}

Dataset TableEncoding::encode(const std::vector<TableRecord>& records) const {
  return detail::RecordEncoder(*this)(records);
}

}  // namespace kindling
