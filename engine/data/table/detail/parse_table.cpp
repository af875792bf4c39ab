#include <algorithm>
#include <cmath>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/table/detail/lost_labels.hpp>
#include <kindling/engine/data/table/detail/parsed_table.hpp>
#include <kindling/engine/data/table/detail/read_ahead.hpp>

namespace kindling::detail {
namespace {

class TableParser {
  using Role = ParsedColumn::Role;
  using Type = ParsedColumn::Type;

 public:
  TableParser(CsvReader& reader, ParsedTable& table, const TableOptions& options)
      : reader_(reader),
        table_(table),
        missing_(options.missing),
        is_missing_(options.missing),
        flags_only_(options.target_kind == TargetKind::binary) {}

  void run() {
    std::vector<size_t> numeric;
    std::vector<size_t> wanted;
    wanted.reserve(table_.columns.size() + 1);
    for (const ParsedColumn& column : table_.columns) {
      if (column.type != Type::labels) numeric.push_back(column.index);
      if (column.role == Role::target || column.role == Role::id) needed_.push_back(wanted.size());
      wanted.push_back(column.index);
    }
    wanted.push_back(0);  // It may call the row a total.
    reader_.find_decimal(numeric, is_missing_);
    read_ahead(reader_, wanted, [&](const RowBatch& batch) {
      for (size_t row = 0; row < batch.size(); ++row) add_row(batch, row);
    });
    for (ParsedColumn& column : table_.columns) {
      if (column.type == Type::undecided) decide(column);
      if (column.type != Type::numbers && !column.declared) refuse_stray_word(column);
      if (column.type == Type::numbers && column.role == Role::target) refuse_totals(column);
      if (column.type == Type::labels && column.role == Role::target)
        lost_labels_.warn(reader_.path(), column.name, missing_);
    }
  }

 private:
  static constexpr int64_t cells_to_decide = 200;

  // "NA" is as good a name for a user or a group as any.
  [[nodiscard]] bool lacks_value(const ParsedColumn& column, std::string_view cell) const {
    const bool is_name = column.role == Role::id || (column.role == Role::split && column.type == Type::labels);
    return is_name ? cell.empty() : is_missing_(cell);
  }

  // A spreadsheet's closing row would be one sample far larger than all the others.
  void refuse_totals(const ParsedColumn& column) const {
    if (total_line_ == 0 || table_.rows.size() < 3) return;
    const auto slot = &column - table_.columns.data();
    const size_t last = table_.rows.size() - 1;
    double sum = 0;
    for (size_t row = 0; row < last; ++row) sum += table_.rows[row][slot];
    reader_.refuse_total(total_line_, column.index, table_.rows[last][slot], sum);
  }

  void add_row(const RowBatch& batch, size_t row) {
    const auto is_lacking = [&](size_t slot) { return lacks_value(table_.columns[slot], batch.cell(row, slot)); };
    if (std::ranges::any_of(needed_, is_lacking)) {
      ++table_.rows_dropped;
      if (is_lacking(needed_.back())) lost_labels_.add(batch.cell(row, needed_.back()));
      return;
    }
    line_ = batch.line(row);
    total_line_ = CsvReader::names_total(batch.cell(row, table_.columns.size())) ? line_ : 0;
    double* value = table_.rows.add();
    for (size_t slot = 0; ParsedColumn& column : table_.columns) {
      const std::string_view cell = batch.cell(row, slot++);
      if (column.type == Type::times) {
        *value++ = time_of(column, cell);
      } else if (column.type == Type::dropped || lacks_value(column, cell)) {
        *value++ = std::numeric_limits<double>::quiet_NaN();
      } else {
        *value++ = column.type == Type::numbers ? number_of(column, cell, line_) : code_of(column, cell);
        if (++column.filled == cells_to_decide && column.type == Type::undecided) decide(column);
      }
    }
  }

  double number_of(const ParsedColumn& column, std::string_view cell, int64_t line) {
    const double value = reader_.number(cell, column.index, line);
    if (std::isnan(value)) fail_not_a_number(column, cell, line);
    if (flags_only_ && column.role == Role::target && value != 0 && value != 1)
      reader_.fail_at(line, column.index, in_quotes(cell), " is neither 0 nor 1, as several binary targets must be");
    return value;
  }

  double code_of(ParsedColumn& column, std::string_view cell) {
    const auto code = static_cast<size_t>(column.labels.add(column.stored.as_stored(as_label(cell))));
    if (code == column.counts.size()) {
      column.counts.push_back(0);
      column.lines.push_back(line_);
      const size_t most = column.role == Role::id || column.role == Role::split ? most_table_ids : most_categories;
      if (code == most && column.role == Role::feature && !column.declared) {
        column.type = Type::dropped;
      } else if (code == most) {
        reader_.fail_at(line_, column.index, "it has more than the limit of ", with_commas(static_cast<int64_t>(most)),
                        " different values");
      }
    }
    ++column.counts[code];
    return static_cast<double>(code);
  }

  double time_of(ParsedColumn& column, std::string_view cell) {
    if (column.filled++ == 0) column.dates = !std::isnan(parse_date(cell));
    const double time = column.dates ? parse_date(cell) : reader_.number(cell, column.index, line_);
    if (std::isnan(time) || is_missing_(cell)) {
      reader_.fail_at(line_, column.index, in_quotes(cell), " is not a time; a split by time needs numbers in ",
                      "every row, or else dates such as 2024-03-31 or 2024-03-31 17:30:00");
    }
    return time;
  }

  void decide(ParsedColumn& column) {
    const std::vector<std::string>& texts = column.labels.texts();
    if (!std::ranges::all_of(texts, is_number)) {
      refuse_stray_word(column);
      column.type = Type::labels;
      return;
    }
    std::vector<double> numbers(texts.size());
    for (size_t code = 0; code < texts.size(); ++code)
      numbers[code] = number_of(column, texts[code], column.lines[code]);
    const auto slot = &column - table_.columns.data();
    for (size_t row = 0; row < table_.rows.size(); ++row) {
      double& value = table_.rows[row][slot];
      if (!std::isnan(value)) value = numbers[static_cast<size_t>(value)];
    }
    column = {column.name, column.index, column.role, Type::numbers, /*declared=*/false, {}, {}, {}, column.filled};
  }

  void refuse_stray_word(const ParsedColumn& column) const {
    const std::vector<std::string>& texts = column.labels.texts();
    int64_t numbers = 0;
    for (size_t code = 0; code < texts.size(); ++code) numbers += is_number(texts[code]) ? column.counts[code] : 0;
    const auto word = std::ranges::find_if_not(texts, is_number);
    // A placeholder such as "-" may fill most of a column of numbers.
    const int64_t distinct_numbers = std::ranges::count_if(texts, is_number);
    const bool has_placeholders = distinct_numbers >= 8 && std::ssize(texts) - distinct_numbers <= 2;
    if ((2 * numbers >= column.filled || has_placeholders) && word != texts.end())
      fail_not_a_number(column, *word, column.lines[word - texts.begin()]);
  }

  [[noreturn]] void fail_not_a_number(const ParsedColumn& column, std::string_view cell, int64_t line) const {
    if (is_number(cell)) {
      reader_.fail_at(line, column.index, in_quotes(cell), " is not a number with the file's decimal mark, \"",
                      reader_.decimal(), R"("; correct it, or set "decimal")");
    }
    reader_.fail_at(line, column.index, in_quotes(cell), " is not a number",
                    column.declared ? "" : ", unlike other cells of the column",
                    R"(; correct it, or list it in "missing")",
                    column.declared ? "" : R"(, or the column in "categorical")",
                    column.declared || column.role != Role::feature ? "" : R"( or "ignore")");
  }

  CsvReader& reader_;
  ParsedTable& table_;
  const std::vector<std::string>& missing_;
  MissingWords is_missing_;
  /// Of the last target. Where there are labels, that is the only one.
  LostLabels lost_labels_;
  bool flags_only_;
  /// The slots that a row must fill to be kept.
  std::vector<size_t> needed_;
  int64_t line_ = 0;
  /// The last row's line, if its first cell calls it a total.
  int64_t total_line_ = 0;
};

}  // namespace

ParsedTable parse_table(CsvReader& reader, std::vector<ParsedColumn> columns, const TableOptions& options) {
  const size_t width = columns.size();
  ParsedTable table{std::move(columns), RowStore(width)};
  TableParser(reader, table, options).run();
  if (table.rows.size() == 0)
    reader.fail(table.rows_dropped > 0 ? "no row has a target" : "there are no rows below the header");
  return table;
}

}  // namespace kindling::detail
