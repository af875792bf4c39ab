#include <kindling/engine/data/table/table.hpp>

#include <algorithm>
#include <cmath>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/table/detail/encode_table.hpp>
#include <kindling/engine/data/table/detail/giveaways.hpp>
#include <kindling/engine/data/table/detail/load_table.hpp>

namespace kindling {
namespace {

using detail::ParsedColumn;
using detail::ParsedTable;

size_t first_target(const ParsedTable& table) {
  return std::ranges::find(table.columns, ParsedColumn::Role::target, &ParsedColumn::role) - table.columns.begin();
}

// The different values of a column if they are few and whole, and otherwise none.
std::vector<double> few_whole_values(const ParsedTable& table, size_t slot) {
  constexpr size_t few = 10;
  std::vector<double> values;
  for (size_t row = 0; row < table.rows.size(); ++row) {
    const double value = table.rows[row][slot];
    if (std::ranges::find(values, value) != values.end()) continue;
    if (value != std::floor(value) || values.size() == few) return {};
    values.push_back(value);
  }
  return values;
}

void settle_target_kind(ParsedTable& table, const TableOptions& options, TableData& data) {
  TargetKind& kind = data.encoding.target_kind;
  kind = options.target_kind.value_or(TargetKind::numbers);
  if (options.target_kind || !options.user.empty()) return;
  const size_t first = first_target(table);
  ParsedColumn& target = table.columns[first];
  if (target.type == ParsedColumn::Type::labels) {
    kind = TargetKind::classes;
    return;
  }
  for (size_t slot = first; slot < first + options.target.size(); ++slot) {
    if (std::ranges::count(options.numeric, table.columns[slot].name) > 0) return;
    const std::vector<double> values = few_whole_values(table, slot);
    if (values.empty() || std::ranges::min(values) < 0 || std::ranges::max(values) > 1) {
      data.target_may_be_classes =
          options.target.size() == 1 && values.size() > 1 && 2 * values.size() <= table.rows.size();
      return;
    }
  }
  kind = options.target.size() > 1 ? TargetKind::binary : TargetKind::classes;
  if (kind == TargetKind::binary) return;
  // The values are their own codes.
  target.type = ParsedColumn::Type::labels;
  target.labels.add("0");
  target.labels.add("1");
  target.counts.resize(2);
}

detail::SplitKeys split_keys(const ParsedTable& table, const TableOptions& options) {
  using Kind = detail::SplitKeys::Kind;
  const size_t slot = options.split_column.empty() ? first_target(table) : table.columns.size() - 1;
  const bool labelled = table.columns[slot].type == ParsedColumn::Type::labels;
  const size_t rows = table.rows.size();
  if (table.time_order) return {Kind::time, rows, {}, table.time_order->times};
  const bool is_shuffled = options.split == SplitBy::automatic || options.split == SplitBy::shuffled;
  if (options.split == SplitBy::random || (is_shuffled && !labelled)) return {Kind::random, rows};
  if (options.split == SplitBy::time) {
    detail::LargeVector<double> times(rows);
    for (size_t row = 0; row < rows; ++row) times[row] = table.rows[row][slot];
    return {Kind::time, rows, {}, std::move(times)};
  }
  if (!labelled) throw InputError(R"(a stratified split needs one target of classes, or a "split_column")");
  detail::LargeVector<int32_t> keys(rows);
  for (size_t row = 0; row < rows; ++row) {
    const double code = table.rows[row][slot];
    keys[row] = std::isnan(code) ? 0 : static_cast<int32_t>(code) + 1;
  }
  return {options.split == SplitBy::group ? Kind::group : Kind::stratified, rows, std::move(keys)};
}

// Puts the file's name before whatever keeps its rows from being split.
template <class Split>
auto split_rows_of(const detail::ParsedFile& file, const Split& split) {
  try {
    return split();
  } catch (const InputError& error) {
    file.reader->fail(error.what());
  }
}

bool have_same_columns(const TableEncoding& a, const TableEncoding& b) {
  const auto sorted = [](std::vector<std::string> labels) {
    std::ranges::sort(labels);
    return labels;
  };
  const auto is_same = [&](const ColumnEncoding& one, const ColumnEncoding& other) {
    return one.name == other.name && one.type == other.type && one.width() == other.width() &&
           (one.labels == other.labels || sorted(one.labels) == sorted(other.labels));
  };
  return a.target_kind == b.target_kind && std::ranges::equal(a.inputs, b.inputs, is_same) &&
         std::ranges::equal(a.targets, b.targets, is_same);
}

// A stored run may have its labels in another order than they would get now.
void take_stored_order(const TableEncoding& stored, const TableEncoding& fitted,
                       std::vector<detail::ColumnSource>& sources) {
  const auto column = [](const TableEncoding& of, size_t i) -> const ColumnEncoding& {
    return i < of.inputs.size() ? of.inputs[i] : of.targets[i - of.inputs.size()];
  };
  for (size_t i = 0; i < sources.size(); ++i) {
    if (column(stored, i).labels == column(fitted, i).labels) continue;
    detail::Dictionary places;
    for (const std::string& label : column(stored, i).labels) places.add(label);
    for (double& place : sources[i].places) {
      if (!std::isnan(place)) place = places.find(column(fitted, i).labels[static_cast<size_t>(place)]);
    }
  }
}

detail::ParsedFile parse_file(const Shards& path, const TableOptions& options,
                              const detail::TableProgress& progress = {}) {
  std::unique_ptr<detail::TableReader> reader = detail::open_table(path, detail::hints_for(options));
  TableData data;
  if (reader->first_line() > 1) {
    data.notes.push_back(c10::str(reader->header_line() > 0 ? "the header is on line " : "the rows begin on line ",
                                  reader->first_line()));
  }
  std::vector<ParsedColumn> columns = choose_columns(*reader, options, data.notes);
  ParsedTable table = parse_table(*reader, std::move(columns), options, progress);
  if (reader->decimal() == ',') data.notes.emplace_back("numbers have decimal commas");
  if (!table.dropped_rows.empty()) {
    data.notes.push_back("dropped " + detail::counted(std::ssize(table.dropped_rows), "row") +
                         (options.user.empty() ? " with no target" : " with no target, user or item"));
  }

  TableEncoding& encoding = data.encoding;
  encoding.id_columns = options.id;
  for (const std::string& name : {options.user, options.item}) {
    if (!name.empty() && std::ranges::count(options.id, name) == 0) encoding.id_columns.push_back(name);
  }
  encoding.missing = options.missing;
  encoding.delimiter = reader->delimiter();
  encoding.decimal = reader->decimal();
  encoding.text_encoding = options.encoding;
  encoding.columns = options.columns;
  encoding.quotes_span_lines = options.quotes_span_lines;
  encoding.date_order = table.date_order;
  encoding.label_case = options.label_case;
  encoding.missing_is_certain = detail::has_certain_missing(options);
  settle_target_kind(table, options, data);
  return {std::move(reader), std::move(table), std::move(data)};
}

}  // namespace

TableData read_table(const Shards& path, const TableOptions& options) {
  detail::LoadedTable loaded = detail::load_table(path, options, nullptr);
  std::ranges::for_each(loaded.giveaways, warn);
  return std::move(loaded.data);
}

detail::CsvHints detail::hints_for(const TableOptions& options) {
  CsvHints hints{
      {options.user, options.item, options.split_column}, options.delimiter, options.decimal, options.header_line};
  hints.encoding = options.encoding;
  hints.quotes_span_lines = options.quotes_span_lines;
  for (const auto* names : {&options.target, &options.features, &options.id, &options.ignore})
    hints.names.insert(hints.names.end(), names->begin(), names->end());
  if (!options.columns.empty()) {
    hints.names = options.columns;
    hints.columns = {options.columns};
  }
  std::erase(hints.names, "");
  return hints;
}

detail::LoadedTable detail::load_table(const Shards& path, const TableOptions& options, const TableEncoding* stored,
                                       const TableProgress& progress) {
  ParsedFile file = parse_file(path, options, progress);
  TableData& data = file.unfitted;
  RowParts parts = split_rows_of(
      file, [&] { return split_keys(file.table, options).parts({options.validation, options.test, options.seed}); });
  if (file.table.time_order && options.validation + options.test > 0) {
    data.notes.push_back(
        "split by time: the rows are in the order of " +
        (file.table.time_order->column.empty() ? "an unnamed column" : in_quotes(file.table.time_order->column)) +
        R"(, so the latest are held out; if they are no series, set "split" to "shuffled")");
  }
  std::vector<ColumnSource> sources = fit_table(*file.reader, file.table, parts, options, data);
  if (stored != nullptr && have_same_columns(*stored, data.encoding)) {
    take_stored_order(*stored, data.encoding, sources);
    data.encoding = *stored;
    data.encoding.text_encoding = options.encoding;
  }
  std::vector<std::string> giveaways =
      find_giveaways(file.table, parts, std::span(sources).first(data.encoding.inputs.size()));
  encode_table(file.table, parts, sources, options.raw_targets, data,
               [&](size_t block) { file.table.rows.release(block); });
  return {std::move(data), std::move(parts), std::move(giveaways),
          options.split == SplitBy::time || file.table.time_order};
}

detail::TableFolds::TableFolds(const Shards& path, const TableOptions& options, int64_t count)
    : options_(options), file_(parse_file(path, options)), folds_(split_rows_of(file_, [&] {
        return Folds(split_keys(file_.table, options), count, options.test, options.seed);
      })) {}

detail::LoadedTable detail::TableFolds::load(int64_t fold, double validation) const {
  TableData data = file_.unfitted;
  RowParts parts = split_rows_of(file_, [&] { return folds_.parts(fold, validation); });
  const std::vector<ColumnSource> sources = fit_table(*file_.reader, file_.table, parts, options_, data);
  std::vector<std::string> giveaways;
  if (fold == 1) giveaways = find_giveaways(file_.table, parts, std::span(sources).first(data.encoding.inputs.size()));
  encode_table(file_.table, parts, sources, options_.raw_targets, data);
  return {std::move(data), std::move(parts), std::move(giveaways)};
}

std::vector<int32_t> detail::TableFolds::folds_of_rows() const {
  const auto& dropped = file_.table.dropped_rows;
  std::vector<int32_t> folds(folds_.rows() + dropped.size());
  for (size_t row = 0, kept = 0; row < folds.size(); ++row) {
    if (!std::ranges::binary_search(dropped, row)) folds[row] = folds_.fold_of(kept++);
  }
  return folds;
}

}  // namespace kindling
