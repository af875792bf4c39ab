#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/table/detail/dates.hpp>
#include <kindling/engine/data/table/detail/footer.hpp>
#include <kindling/engine/data/table/detail/labels.hpp>
#include <kindling/engine/data/table/detail/parsed_table.hpp>
#include <kindling/engine/data/table/files/detail/read_ahead.hpp>

namespace kindling::detail {
namespace {

class TableParser {
  using Role = ParsedColumn::Role;
  using Type = ParsedColumn::Type;

 public:
  TableParser(TableReader& reader, ParsedTable& table, const TableOptions& options)
      : reader_(reader), table_(table), options_(options), is_missing_(options.missing) {
    table_.date_order = options.date_order;
  }

  void run(const TableProgress& progress) {
    std::vector<size_t> numeric;
    std::vector<size_t> wanted;
    wanted.reserve(table_.columns.size() + 1);
    for (const ParsedColumn& column : table_.columns) {
      if (column.type != Type::labels) numeric.push_back(column.index);
      if (column.role == Role::target || column.role == Role::id) needed_.push_back(wanted.size());
      wanted.push_back(column.index);
    }
    watch_for_time_order(wanted);
    reader_.select(wanted, numeric, is_missing_);
    first_column_slot_ = wanted.size();
    wanted.push_back(0);  // It may call the row a total.
    read_ahead(reader_, wanted, [&](const RowBatch& batch) {
      for (size_t row = 0; row < batch.size(); ++row) add_row(batch, row);
      if (progress) progress(static_cast<int64_t>(table_.rows.size()));
    });
    for (ParsedColumn& column : table_.columns) {
      if (column.type == Type::undecided) decide(column);
      if (column.type != Type::numbers && !column.declared && !reader_.is_text(column.index)) refuse_stray_word(column);
      if (column.type == Type::numbers && column.role == Role::target) refuse_footer(column);
      if (column.type == Type::labels && column.role == Role::target) refuse_doubtful_classes(column);
      if (column.type == Type::labels && (column.role == Role::target || column.role == Role::feature))
        merge_spellings(column);
    }
    settle_unsure_dates();
    for (const Watched& each : watched_) {
      if (!table_.time_order) table_.time_order = each.watcher.result();
    }
  }

 private:
  static constexpr int64_t cells_to_decide = 200;

  // A date that came before the order was known. Its value has the month first.
  struct UnsureDate {
    double* value;
    double with_day_first;
  };

  struct Watched {
    size_t slot;
    TimeOrderWatcher watcher;
  };

  // Even a column that is no feature may tell that the rows are a series.
  void watch_for_time_order(std::vector<size_t>& wanted) {
    if (options_.split != SplitBy::automatic || !options_.user.empty()) return;
    std::vector<size_t> slots(reader_.header().size(), SIZE_MAX);
    for (size_t slot = 0; slot < wanted.size(); ++slot) slots[wanted[slot]] = slot;
    for (size_t index = 0; index < slots.size(); ++index) {
      if (!reader_.may_hold_dates(index)) continue;
      watched_.push_back({std::min(slots[index], wanted.size()), {reader_.header()[index], options_.date_order}});
      if (slots[index] == SIZE_MAX) wanted.push_back(index);
    }
  }

  void refuse_doubtful_classes(const ParsedColumn& column) const {
    const std::vector<std::string>& classes = column.labels.texts();
    const auto& [marker, line] = first_marker_;
    if (line > 0 && !has_certain_missing(options_) && marker_may_be_class(classes))
      reader_.fail_at(line, column.index, marker_fault(marker));
    if (const auto doubt = find_case_doubt(classes, options_.label_case))
      reader_.fail_at(column.lines[doubt->place], column.index, doubt->fault);
  }

  void merge_spellings(ParsedColumn& column) {
    const bool spares_feature = options_.label_case == LabelCase::fold && column.role != Role::target;
    const std::vector<std::string> texts = column.labels.texts();
    std::vector<size_t> codes = first_spellings(texts, spares_feature ? LabelCase::automatic : options_.label_case);
    if (std::ranges::equal(codes, std::views::iota(size_t{0}, codes.size()))) return;
    const std::vector<int64_t> counts = std::exchange(column.counts, {});
    column.labels = {};
    column.lines = {};
    for (size_t old = 0; old < codes.size(); ++old) {
      codes[old] = column.labels.add(texts[codes[old]]);
      column.counts.resize(column.labels.texts().size());
      column.counts[codes[old]] += counts[old];
    }
    const auto slot = &column - table_.columns.data();
    for (size_t row = 0; row < table_.rows.size(); ++row) {
      if (double& code = table_.rows[row][slot]; !std::isnan(code))
        code = static_cast<double>(codes[static_cast<size_t>(code)]);
    }
  }

  // "NA" is as good a name for a user or a group as any.
  [[nodiscard]] bool lacks_value(const ParsedColumn& column, std::string_view cell) const {
    const bool is_name = column.role == Role::id || (column.role == Role::split && column.type == Type::labels);
    return is_name ? cell.empty() : is_missing_(cell);
  }

  void refuse_footer(const ParsedColumn& column) const {
    if (named_lines_.empty()) return;
    const auto slot = &column - table_.columns.data();
    const size_t first_named = table_.rows.size() - named_lines_.size();
    Footer footer;
    for (size_t row = 0; row < table_.rows.size(); ++row)
      footer.add(table_.rows[row][slot], row < first_named ? 0 : named_lines_[row - first_named]);
    footer.refuse(reader_, column.index);
  }

  void add_row(const RowBatch& batch, size_t row) {
    const auto is_lacking = [&](size_t slot) {
      return std::isnan(batch.stored_number(row, slot)) && lacks_value(table_.columns[slot], batch.cell(row, slot));
    };
    if (std::ranges::any_of(needed_, is_lacking)) {
      table_.dropped_rows.push_back(table_.rows.size() + table_.dropped_rows.size());
      const std::string_view target = batch.cell(row, needed_.back());
      if (first_marker_.second == 0 && !target.empty() && is_missing_(target))
        first_marker_ = {std::string(target), batch.line(row)};
      return;
    }
    std::erase_if(watched_, [&](Watched& each) {
      const std::string_view cell = batch.cell(row, each.slot);
      return !each.watcher.add(is_missing_(cell) ? "" : cell);
    });
    line_ = batch.line(row);
    Footer::is_named_by(batch.stored_text(row, first_column_slot_)) ? named_lines_.push_back(line_)
                                                                    : named_lines_.clear();
    double* value = table_.rows.add();
    for (size_t slot = 0; ParsedColumn& column : table_.columns) {
      if (const double number = batch.stored_number(row, slot++);
          !std::isnan(number) && column.type == Type::numbers && !takes_only_flags(column)) {
        *value++ = number;
        ++column.filled;
        continue;
      }
      const std::string_view cell = batch.cell(row, slot - 1);
      if (column.type == Type::times) {
        set_time(column, cell, *value++);
      } else if (column.type == Type::dropped || lacks_value(column, cell)) {
        *value++ = std::numeric_limits<double>::quiet_NaN();
      } else if (column.type == Type::dates) {
        set_date(column, cell, line_, *value++);
        ++column.filled;
      } else {
        *value++ = column.type == Type::numbers ? number_of(column, cell, line_) : code_of(column, cell);
        if (++column.filled == cells_to_decide && column.type == Type::undecided) decide(column);
      }
    }
  }

  [[nodiscard]] bool takes_only_flags(const ParsedColumn& column) const {
    return column.role == Role::target && options_.target_kind == TargetKind::binary;
  }

  double number_of(const ParsedColumn& column, std::string_view cell, int64_t line) {
    const double value = reader_.number(cell, column.index, line);
    if (std::isnan(value)) fail_not_a_number(column, cell, line);
    if (takes_only_flags(column) && value != 0 && value != 1)
      reader_.fail_at(line, column.index, in_quotes(cell), " is neither 0 nor 1, as several binary targets must be");
    return value;
  }

  double code_of(ParsedColumn& column, std::string_view cell) {
    const auto code = static_cast<size_t>(column.labels.add(as_label(cell)));
    if (code == column.counts.size()) {
      column.counts.push_back(0);
      column.lines.push_back(line_);
      const size_t most = most_labels(column.role);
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

  [[nodiscard]] size_t most_labels(Role role) const {
    if (role == Role::id || role == Role::split) return most_table_ids;
    return role == Role::feature && options_.inputs == TableInputs::rich_with_ids ? most_embedded_categories
                                                                                  : most_categories;
  }

  void set_date(const ParsedColumn& column, std::string_view cell, int64_t line, double& value) {
    DateOrder& order = table_.date_order;
    if (options_.date_order == DateOrder::automatic && order_finder_.add(cell)) {
      if (!first_in_doubt_) first_in_doubt_ = {std::string(cell), line, column.index};
      order = order_finder_.shown();
      if (order == DateOrder::automatic) {
        value = parse_date(cell, DateOrder::month_first);
        unsure_dates_.push_back({&value, parse_date(cell, DateOrder::day_first)});
        return;
      }
    }
    value = parse_date(cell, order);
    if (!std::isnan(value)) return;
    reader_.fail_at(line, column.index, date_fault(cell, order),
                    may_have_year_first(cell) && options_.date_order == DateOrder::automatic
                        ? R"(; if the year comes first, set "date_order" to "ymd")"
                        : "",
                    "; correct it",
                    column.role == Role::split
                        ? ", as a split by time needs one in every row"
                        : R"(, or list it in "missing", or the column in "categorical" or "ignore")");
  }

  void settle_unsure_dates() {
    if (!first_in_doubt_) return;
    table_.date_order = order_finder_.verdict();
    if (const auto& [cell, line, column] = *first_in_doubt_; table_.date_order == DateOrder::automatic) {
      reader_.fail_at(line, column, date_fault(cell, DateOrder::automatic),
                      order_finder_.year_may_be_first() ? R"(; set it to "ymd", "dmy" or "mdy")"
                                                        : R"(; set "date_order" to "dmy" or "mdy")");
    }
    if (table_.date_order != DateOrder::day_first) return;
    for (const UnsureDate& date : unsure_dates_) *date.value = date.with_day_first;
  }

  void set_time(ParsedColumn& column, std::string_view cell, double& value) {
    if (column.filled++ == 0) column.dates = !is_number(cell) && is_date(cell, table_.date_order);
    if (column.dates && is_date(cell, table_.date_order)) return set_date(column, cell, line_, value);
    value = column.dates ? std::nan("") : reader_.number(cell, column.index, line_);
    if (std::isnan(value) || is_missing_(cell)) {
      reader_.fail_at(line_, column.index, in_quotes(cell), " is not a time; a split by time needs numbers in ",
                      "every row, or else dates such as 2024-03-31 or 2024-03-31 17:30:00");
    }
  }

  [[nodiscard]] bool is_mostly_dates(const ParsedColumn& column) const {
    if (options_.inputs == TableInputs::basic || column.role != Role::feature) return false;
    int64_t dates = 0;
    for (size_t code = 0; const std::string& text : column.labels.texts()) {
      if (is_date(text, table_.date_order)) dates += column.counts[code];
      ++code;
    }
    return 2 * dates > column.filled;
  }

  void decide(ParsedColumn& column) {
    const std::vector<std::string>& texts = column.labels.texts();
    const bool is_text = reader_.is_text(column.index);
    const bool are_numbers = !is_text && std::ranges::all_of(texts, is_number);
    if (!are_numbers && !is_mostly_dates(column)) {
      if (!is_text) refuse_stray_word(column);
      column.type = Type::labels;
      return;
    }
    const auto slot = &column - table_.columns.data();
    for (size_t row = 0; row < table_.rows.size(); ++row) {
      double& value = table_.rows[row][slot];
      if (std::isnan(value)) continue;
      const auto code = static_cast<size_t>(value);
      if (are_numbers) {
        value = number_of(column, texts[code], column.lines[code]);
      } else {
        set_date(column, texts[code], column.lines[code], value);
      }
    }
    const Type type = are_numbers ? Type::numbers : Type::dates;
    column = {column.name, column.index, column.role, type, /*declared=*/false, {}, {}, {}, column.filled};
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
    const bool may_be_header = reader_.header_line() == 0 && reader_.delimiter() != 0 && line == reader_.first_line();
    if (is_number(cell)) {
      reader_.fail_at(line, column.index, in_quotes(cell), " is not a number with the file's decimal mark, \"",
                      reader_.decimal(), R"("; correct it, or set "decimal")");
    }
    reader_.fail_at(line, column.index, in_quotes(cell), " is not a number",
                    column.declared ? "" : ", unlike other cells of the column",
                    R"(; correct it, or list it in "missing")",
                    column.declared ? "" : R"(, or the column in "categorical")",
                    column.declared || column.role != Role::feature ? "" : R"( or "ignore")",
                    may_be_header ? R"(; if this line is a header, set "header_line")" : "", Footer::advice_for(cell));
  }

  TableReader& reader_;
  ParsedTable& table_;
  const TableOptions& options_;
  MissingWords is_missing_;
  /// The text and the line of the first target that is a word for no value.
  std::pair<std::string, int64_t> first_marker_;
  LargeVector<UnsureDate> unsure_dates_;
  DateOrderFinder order_finder_;
  /// The text, the line and the column of the first date that needs an order.
  std::optional<std::tuple<std::string, int64_t, size_t>> first_in_doubt_;
  std::vector<Watched> watched_;
  size_t first_column_slot_ = 0;
  /// The slots that a row must fill to be kept.
  std::vector<size_t> needed_;
  int64_t line_ = 0;
  /// The lines of the last rows, as far as their first cells call them a total or the like.
  std::vector<int64_t> named_lines_;
};

}  // namespace

ParsedTable parse_table(TableReader& reader, std::vector<ParsedColumn> columns, const TableOptions& options,
                        const TableProgress& progress) {
  const size_t width = columns.size();
  ParsedTable table{std::move(columns), RowStore(width)};
  TableParser(reader, table, options).run(progress);
  if (table.rows.size() == 0)
    reader.fail(!table.dropped_rows.empty()
                    ? "no row has a target"
                    : (reader.header_line() > 0 ? "there are no rows below the header" : "there are no rows"));
  return table;
}

}  // namespace kindling::detail
