#include <kindling/engine/data/table/detail/fit_table.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/random.hpp>
#include <kindling/engine/data/scaler.hpp>
#include <kindling/engine/data/table/detail/labels.hpp>
#include <kindling/engine/data/table/detail/rich_inputs.hpp>
#include <kindling/engine/data/table/detail/rounding_noise.hpp>

namespace kindling::detail {
namespace {

class TableFitter {
  using Role = ParsedColumn::Role;
  using Type = ParsedColumn::Type;

 public:
  TableFitter(const TableReader& reader, const ParsedTable& table, const RowParts& parts, const TableOptions& options,
              TableData& data)
      : reader_(reader),
        table_(table),
        parts_(parts),
        options_(options),
        data_(data),
        training_rows_(std::ranges::count(parts, train_part)),
        moments_(table.columns.size()),
        trained_(table.columns.size()) {}

  std::vector<ColumnSource> run() {
    const int64_t least_columns = batch_cells / std::ssize(parts_) + 1;
    at::parallel_for(0, std::ssize(table_.columns), least_columns,
                     [&](size_t begin, size_t end) { measure(begin, end); });
    for (size_t slot = 0; slot < table_.columns.size(); ++slot) {
      const Role role = table_.columns[slot].role;
      if (role == Role::target) fit_target(slot);
      if (role == Role::feature || role == Role::id) fit_input(slot);
    }
    if (data_.encoding.inputs.empty())
      reader_.fail("no column is left to learn from", left_out_.empty() ? "" : "; left out: " + short_list(left_out_));
    note("left out: ", left_out_);
    note("constant but for rounding, and not scaled unless listed in \"numeric\": ", constant_);
    note("missing cells filled with the training mean: ", filled_);
    note("missing cells flagged: ", flagged_);
    note("dates, as a trend and the calendar: ", dates_);
    note("missing cells taken as a category: ", blank_);
    note(embeds() ? "categories: " : "one-hot widths: ", widths_);
    note(options_.user.empty() && !embeds() ? "held-out cells of a category that training lacks, all zeros: "
                                            : "held-out cells with an id that training lacks: ",
         unseen_);
    return std::move(sources_);
  }

 private:
  static constexpr int64_t most_undeclared_categories = 1000;
  static constexpr int64_t batch_cells = 32'768;

  struct Moments {
    int64_t count = 0;
    double mean = 0;
    double scale = 1;
    double lowest = std::numeric_limits<double>::infinity();
    double highest = -std::numeric_limits<double>::infinity();
  };

  // A batch has the same rows however the columns are shared out, so the sums do not depend on the threads.
  void measure(size_t begin, size_t end) {
    const size_t width = end - begin;
    std::vector<size_t> labelled;
    for (size_t slot = begin; slot < end; ++slot) {
      if (table_.columns[slot].type != Type::labels) continue;
      labelled.push_back(slot);
      trained_[slot].resize(table_.columns[slot].counts.size() + 1);
    }
    const int64_t capacity = std::max<int64_t>(16, batch_cells / std::ssize(table_.columns));
    const at::Tensor batch = at::empty({capacity, static_cast<int64_t>(width)}, at::kDouble);
    auto* const first = batch.data_ptr<double>();
    Scaler scaler;
    std::vector<Moments> moments(width);
    for (size_t row = 0; row < parts_.size();) {
      int64_t size = 0;
      for (; row < parts_.size() && size < capacity; ++row) {
        if (parts_[row] != train_part) continue;
        const double* values = table_.rows[row];
        std::copy_n(values + begin, width, first + size++ * width);
        for (size_t i = 0; i < width; ++i) {  // NaN loses each comparison.
          moments[i].lowest = std::min(moments[i].lowest, values[begin + i]);
          moments[i].highest = std::max(moments[i].highest, values[begin + i]);
        }
        for (const size_t slot : labelled)
          ++(std::isnan(values[slot]) ? trained_[slot].back() : trained_[slot][static_cast<size_t>(values[slot])]);
      }
      scaler.partial_fit(batch.slice(0, 0, size));
    }
    const std::vector<double> scales = scaler.scales();
    for (size_t i = 0; i < width; ++i)
      moments_[begin + i] = {scaler.counts()[i], scaler.means()[i], scales[i], moments[i].lowest, moments[i].highest};
  }

  // A missing cell comes last.
  ColumnEncoding label_encoding(size_t slot, ColumnEncoding::Type type, bool training_only) {
    const ParsedColumn& column = table_.columns[slot];
    const std::vector<std::string>& texts = column.labels.texts();
    std::vector<std::string> kept;
    std::vector<size_t> codes;
    int64_t unseen = 0;
    for (size_t code = 0; code < texts.size(); ++code) {
      if (trained_[slot][code] > 0 || !training_only) {
        kept.push_back(texts[code]);
        codes.push_back(code);
      } else {
        unseen += column.counts[code];
      }
    }
    if (unseen > 0) unseen_.push_back(with_count(column, unseen));
    ColumnEncoding encoding{column.name, type};
    sources_.push_back({slot, std::vector(texts.size() + 1, std::nan(""))});
    const auto add = [&](size_t code, std::string label) {
      sources_.back().places[code] = static_cast<double>(encoding.labels.size());
      encoding.labels.push_back(std::move(label));
    };
    for (const size_t i : class_order(kept, reader_.decimal() == ',' ? ',' : '\0', options_.label_case))
      add(codes[i], std::move(kept[i]));
    if (trained_[slot].back() > 0) add(texts.size(), "");
    return encoding;
  }

  [[nodiscard]] bool is_constant_but_for_rounding(size_t slot) const {
    const Moments& own = moments_[slot];
    const ParsedColumn& column = table_.columns[slot];
    if (column.role != Role::feature || column.declared || own.scale > 1) return false;
    RoundingNoise noise(own.lowest, own.highest);
    for (size_t row = 0; row < parts_.size() && noise.is_possible(); ++row) {
      if (parts_[row] == train_part && !std::isnan(table_.rows[row][slot])) noise.add(table_.rows[row][slot]);
    }
    return noise.is_likely();
  }

  ColumnEncoding number_encoding(size_t slot, bool standardize) {
    sources_.push_back({slot});
    const Moments& own = moments_[slot];
    ColumnEncoding encoding{.name = table_.columns[slot].name, .range = std::pair(own.lowest, own.highest)};
    if (!standardize) return encoding;
    encoding.offset = own.mean;
    encoding.scale = own.scale;
    if (is_constant_but_for_rounding(slot)) {
      encoding.scale = 1;
      constant_.push_back(in_quotes(encoding.name));
    }
    return encoding;
  }

  [[nodiscard]] bool embeds() const { return options_.inputs == TableInputs::rich_with_ids; }

  // Those that are not missing, or of a long column about 100,000 at random.
  [[nodiscard]] std::vector<double> training_values(size_t slot) const {
    const auto stride = static_cast<uint64_t>(moments_[slot].count / 100'000 + 1);
    std::vector<double> values;
    for (size_t row = 0; row < parts_.size(); ++row) {
      if (parts_[row] != train_part || mix(0, row) % stride != 0) continue;
      if (const double value = table_.rows[row][slot]; !std::isnan(value)) values.push_back(value);
    }
    return values;
  }

  ColumnEncoding rich_encoding(size_t slot, int64_t missing) {
    const ParsedColumn& column = table_.columns[slot];
    const bool is_date = column.type == Type::dates;
    ColumnEncoding encoding = number_encoding(slot, /*standardize=*/false);
    encoding.type = is_date ? ColumnEncoding::Type::date : ColumnEncoding::Type::robust_number;
    const bool is_noise = is_constant_but_for_rounding(slot);
    fit_rich_input(is_noise ? std::vector{moments_[slot].mean} : training_values(slot), encoding);
    encoding.flags_missing = moments_[slot].count < training_rows_;
    if (is_noise) constant_.push_back(in_quotes(column.name));
    if (is_date) dates_.push_back(in_quotes(column.name));
    if (encoding.flags_missing) flagged_.push_back(with_count(column, missing));
    return encoding;
  }

  void fit_input(size_t slot) {
    const ParsedColumn& column = table_.columns[slot];
    const int64_t different = std::ssize(column.counts);
    const int64_t missing = static_cast<int64_t>(table_.rows.size()) - column.filled;
    auto& inputs = data_.encoding.inputs;
    const bool has_too_many = embeds() ? column.type == Type::dropped : different > most_undeclared_categories;
    if (!column.declared && (has_too_many || (different > 20 && 2 * different > column.filled))) {
      const std::string message =
          c10::str("the column ", in_quotes(column.name), " has ", column.type == Type::dropped ? "at least " : "",
                   with_commas(different), " different texts, like an identifier",
                   options_.inputs == TableInputs::basic ? ", a date" : "", " or free text");
      if (!options_.features.empty())
        reader_.fail(message, R"(; take it out of "features", or list it in "categorical")");
      warn(message + R"(, and is left out; list it in "id", "ignore" or "categorical")" +
           (is_number(column.labels.texts().front()) ? R"(, or if they are quantities in "numeric")" : ""));
      left_out_.push_back(in_quotes(column.name) + " (like an identifier)");
    } else if (moments_[slot].count == 0) {
      left_out_.push_back(in_quotes(column.name) + " (empty in the training rows)");
    } else if (column.role == Role::id) {
      inputs.push_back(label_encoding(slot, ColumnEncoding::Type::id, /*training_only=*/true));
    } else if (column.type != Type::labels && options_.inputs != TableInputs::basic) {
      inputs.push_back(rich_encoding(slot, missing));
    } else if (column.type == Type::numbers) {
      inputs.push_back(number_encoding(slot, /*standardize=*/true));
      if (missing > 0) filled_.push_back(with_count(column, missing));
    } else {
      const auto type = embeds() ? ColumnEncoding::Type::category_id : ColumnEncoding::Type::category;
      inputs.push_back(label_encoding(slot, type, /*training_only=*/true));
      widths_.push_back(with_count(column, std::ssize(inputs.back().labels)));
      if (trained_[slot].back() > 0) blank_.push_back(with_count(column, missing));
    }
  }

  // Standardizing cannot tame a target as it does an input: the squared error of that one row would be all that counts.
  void warn_of_wild_target(size_t slot) const {
    constexpr int64_t min_rows = 50;
    const Moments& own = moments_[slot];
    const double furthest = own.highest - own.mean > own.mean - own.lowest ? own.highest : own.lowest;
    if (own.count < min_rows || 2 * std::pow((furthest - own.mean) / own.scale, 2) < static_cast<double>(own.count))
      return;
    warn(c10::str(
        "the target ", in_quotes(table_.columns[slot].name), " has one value, ", furthest,
        ", that outweighs all the others; correct it if it is a mistake, or else learn the target's logarithm"));
  }

  void fit_target(size_t slot) {
    const ParsedColumn& column = table_.columns[slot];
    const bool is_rich = options_.inputs != TableInputs::basic;
    if (is_rich && !table_.dropped_rows.empty() && moments_[slot].lowest == moments_[slot].highest) {
      warn("the target " + in_quotes(column.name) +
           " has the same value in all rows that are left; rows with a blank " +
           "target are dropped, so if a blank means no, write 0 or a word in those cells");
    }
    const TargetKind kind = data_.encoding.target_kind;
    if (column.type == Type::numbers) {
      if (is_rich && kind == TargetKind::numbers) warn_of_wild_target(slot);
      data_.encoding.targets.push_back(number_encoding(slot, kind == TargetKind::numbers && options_.user.empty()));
      return;
    }
    // A class that only held-out rows have must still be scored, as the miss that it is.
    data_.encoding.targets.push_back(label_encoding(slot, ColumnEncoding::Type::category, /*training_only=*/false));
    std::vector<std::string> all;
    std::vector<std::string> untrained;
    for (size_t code = 0; code < column.counts.size(); ++code) {
      all.push_back(in_quotes(column.labels.texts()[code]));
      if (trained_[slot][code] == 0) untrained.push_back(all.back());
    }
    if (all.size() < 2 || (kind == TargetKind::binary && all.size() > 2)) {
      reader_.fail("the target ", in_quotes(column.name), " needs ",
                   kind == TargetKind::binary ? "exactly" : "at least", " two labels, but has ", all.size(), ": ",
                   short_list(all));
    }
    if (!untrained.empty()) warn("no training row has these classes: " + short_list(untrained));
  }

  static std::string with_count(const ParsedColumn& column, int64_t count) {
    return in_quotes(column.name) + ' ' + with_commas(count);
  }

  void note(const char* lead, const std::vector<std::string>& items) {
    if (!items.empty()) data_.notes.push_back(lead + short_list(items));
  }

  const TableReader& reader_;
  const ParsedTable& table_;
  const RowParts& parts_;
  const TableOptions& options_;
  TableData& data_;
  int64_t training_rows_;
  /// Of each column's training cells.
  std::vector<Moments> moments_;
  /// For each column of labels: the training cells with each code, and last the missing ones.
  std::vector<std::vector<int64_t>> trained_;
  std::vector<ColumnSource> sources_;
  std::vector<std::string> left_out_, constant_, filled_, flagged_, dates_, blank_, widths_, unseen_;
};

}  // namespace

std::vector<ColumnSource> fit_table(const TableReader& reader, const ParsedTable& table, const RowParts& parts,
                                    const TableOptions& options, TableData& data) {
  return TableFitter(reader, table, parts, options, data).run();
}

}  // namespace kindling::detail
