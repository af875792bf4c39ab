#include <kindling/engine/data/table/detail/further_files.hpp>

#include <algorithm>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/detail/shard_list.hpp>
#include <kindling/engine/data/table/detail/dates.hpp>

namespace kindling::detail {

std::unique_ptr<TableReader> open_like(const TableEncoding& encoding, const Shards& path,
                                       const TableReadOptions& options) {
  CsvHints hints{.names = names_of(encoding.inputs),
                 .likely_delimiter = encoding.delimiter,
                 .likely_decimal = encoding.decimal,
                 .encoding = options.encoding.empty() ? encoding.text_encoding : options.encoding,
                 .quotes_span_lines = encoding.quotes_span_lines};
  if (!encoding.columns.empty()) {
    // All the columns, or all but the targets, or just those that a prediction needs.
    hints.columns.assign(3, encoding.columns);
    std::erase_if(hints.columns[1], [&](const auto& name) { return find_named(encoding.targets, name) != nullptr; });
    std::erase_if(hints.columns[2], [&](const auto& name) { return find_named(encoding.inputs, name) == nullptr; });
  }
  return open_table(path, hints);
}

DateOrder find_date_order(const TableEncoding& encoding, const Shards& path, const TableReadOptions& options,
                          std::string_view cell) {
  DateOrderFinder finder;
  finder.add(cell);
  if (!finder.is_settled() && !has_pipe(path)) {
    const auto reader = open_like(encoding, path, options);
    std::vector<size_t> dates;
    for (const ColumnEncoding& input : encoding.inputs) {
      if (input.type == ColumnEncoding::Type::date) dates.push_back(reader->column(input.name));
    }
    reader->select(dates, {}, MissingWords({}));
    while (!finder.is_settled() && reader->next()) {
      for (const size_t column : dates) finder.add(reader->cell(column));
    }
  }
  return finder.verdict();
}

std::vector<WrittenRow> read_written_rows(const TableEncoding& encoding, TableReader& reader,
                                          const std::vector<std::string>& columns, const std::vector<int64_t>& rows) {
  std::vector<size_t> places;
  places.reserve(columns.size() + encoding.targets.size());
  for (const std::string& name : columns) places.push_back(reader.column(name));
  for (const ColumnEncoding& target : encoding.targets) places.push_back(reader.column(target.name));
  const MissingWords is_missing(encoding.missing);
  reader.select(places, {}, is_missing);

  std::vector<WrittenRow> found(rows.size());
  const auto lacks_value = [&](size_t column) { return is_missing(reader.cell(column)); };
  for (int64_t row = 0, last = std::ranges::max(rows); row <= last && reader.next();) {
    if (std::any_of(places.begin() + std::ssize(columns), places.end(), lacks_value)) continue;
    const auto wanted = std::ranges::find(rows, row++);
    if (wanted == rows.end()) continue;
    WrittenRow& written = found[wanted - rows.begin()];
    written.place = reader.place(reader.line());
    for (size_t i = 0; i < columns.size(); ++i) written.cells.emplace_back(reader.cell(places[i]));
  }
  return found;
}

}  // namespace kindling::detail
