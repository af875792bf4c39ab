#include <kindling/apps/trainer/sources/table_source.hpp>

#include <chrono>
#include <iostream>

#include <kindling/apps/trainer/sources/table_input_reader.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/detail/shard_list.hpp>
#include <kindling/engine/data/table/detail/load_table.hpp>

namespace kindling::trainer::detail {
namespace {

struct TableSource {
  Data operator()(const DataRequest& request) const;

  Shards path;
  TableOptions options;
  bool is_parquet = false;
  std::optional<std::string> delimiter;
  /// Nothing if the model decides.
  std::optional<bool> is_rich;
  /// Empty unless those rows have a file of their own.
  Shards validation_path;
  Shards test_path;
};

void read_column_keys(Section& section, TableOptions& options) {
  options.target = section.names("target", "The column to predict, or several. It is required.");
  options.features = section.names("features", "The columns to learn from. By default, all that have no other use.");
  options.ignore = section.names("ignore", "Columns to leave out.");
  options.id = section.names("id", "Columns that are never features, and come back with the predictions.");
  options.user = section.optional<std::string>("user", "For a recommender: the column of users.").value_or("");
  options.item = section.optional<std::string>("item", "For a recommender: the column of items.").value_or("");
  options.numeric = section.names("numeric", "Columns that are quantities, whatever they look like.");
  options.categorical = section.names("categorical", "Columns that are categories, whatever they look like.");
}

void read_cell_keys(Section& section, TableSource& source) {
  TableOptions& options = source.options;
  source.is_rich = section.choice<std::optional<bool>>(
      "inputs", {{"auto", std::nullopt}, {"basic", false}, {"rich", true}},
      "basic standardizes numbers. rich scales them robustly, flags blanks, and reads dates. auto takes rich for the "
      "model tabular.");
  const auto missing =
      section.optional<std::vector<std::string>>("missing",
                                                 "What stands for no value, besides an empty cell. By default NA, null "
                                                 "and the like, which are an error among classes.");
  options.missing_is_certain = missing.has_value();
  options.missing = missing.value_or(options.missing);
  options.label_case = label_case_key(section);
  options.date_order = section.choice<DateOrder>("date_order",
                                                 {{"auto", DateOrder::automatic},
                                                  {"dmy", DateOrder::day_first},
                                                  {"mdy", DateOrder::month_first},
                                                  {"ymd", DateOrder::year_first}},
                                                 "The order of day, month and year in a date such as 03/04/05.");
}

void read_dialect_keys(Section& section, TableSource& source) {
  TableOptions& options = source.options;
  options.encoding = encoding_key(section);
  source.delimiter = section.optional<std::string>(
      "delimiter",
      "The character between cells, tab, or spaces for any run of them. By default, what the header shows.");
  options.decimal = section.choice<char>("decimal", {{"auto", '\0'}, {".", '.'}, {",", ','}}, "The decimal mark.");
  options.header_line =
      section.integer_or_auto("header_line", "The line that names the columns, counting from 1.", {.at_least = 1})
          .value_or(0);
  options.columns = columns_key(section);
  options.quotes_span_lines = quotes_key(section);
}

void read_split_keys(Section& section, TableSource& source) {
  const auto share = [&](const char* key, double fallback, const char* summary, Shards& path) {
    const auto file_keys = [&](Section& own) {
      path = own.required<Shards>("path", "A file or shards with the same columns.");
    };
    return section.fraction_or_section(key, fallback, summary, file_keys).value_or(0);
  };
  TableOptions& options = source.options;
  options.validation =
      share("validation", options.validation, "The share of the rows to validate on, 0 for none, or a file of its own.",
            source.validation_path);
  options.test = share("test", options.test, "The same for data that is scored once, at the end.", source.test_path);
  options.split =
      section.choice<SplitBy>("split",
                              {{"auto", SplitBy::automatic},
                               {"random", SplitBy::random},
                               {"stratified", SplitBy::stratified},
                               {"group", SplitBy::group},
                               {"time", SplitBy::time},
                               {"shuffled", SplitBy::shuffled}},
                              "How rows are held out. shuffled is stratified for classes, else random. auto is that, "
                              "or by time if the rows are in the order of a column of dates.");
  options.split_column =
      section
          .optional<std::string>("split_column", "The groups or the times, or what to stratify by if not the target.")
          .value_or("");
}

TableOptions table_options(const TableSource& source, const DataRequest& request) {
  TableOptions options = source.options;
  const auto require = [&](bool holds, const char* fault) {
    if (!holds) throw InputError(fault);
  };
  if (const std::filesystem::path first = kindling::detail::ShardList(source.path).files().front();
      source.is_parquet && std::filesystem::is_regular_file(first) && !kindling::detail::is_parquet(first))
    throw InputError(first.string(), R"(: this is not a Parquet file; for text, the type is "csv")");
  require(!options.target.empty(), R"(the key "target" is missing: the column to predict)");
  if (request.takes_ids) {
    require(!options.user.empty() && !options.item.empty(), R"(this model takes ids, so it needs "user" and "item")");
  } else {
    require(options.user.empty() && options.item.empty(),
            R"("user" and "item" are for a recommender; for this model, list those columns in "categorical")");
  }
  if (source.delimiter == "spaces") {
    options.delimiter = aligning_spaces;
  } else if (source.delimiter) {
    const std::string letter = source.delimiter == "\\t" || source.delimiter == "tab" ? "\t" : *source.delimiter;
    require(letter.size() == 1, R"("delimiter" must be one ASCII character, "tab" or "spaces")");
    options.delimiter = letter[0];
  }
  if (source.is_rich.value_or(request.embeds_categories))
    options.inputs = request.embeds_categories ? TableInputs::rich_with_ids : TableInputs::rich;
  options.raw_targets = true;
  options.seed = request.seed;
  if (request.kind == TaskKind::regression) options.target_kind = TargetKind::numbers;
  if (request.kind == TaskKind::multiclass) options.target_kind = TargetKind::classes;
  if (request.kind == TaskKind::binary) options.target_kind = TargetKind::binary;
  return options;
}

void describe_targets(const TableEncoding& encoding, Data& data) {
  data.kind = encoding.target_kind == TargetKind::binary ? TaskKind::binary : TaskKind::regression;
  data.targets.classes = encoding.targets.front().labels;
  if (encoding.target_kind == TargetKind::classes) {
    data.kind = TaskKind::multiclass;
    data.classes = std::ssize(data.targets.classes);
  }
  for (const ColumnEncoding& target : encoding.targets) {
    data.targets.names.push_back(target.name);
    if (data.kind != TaskKind::regression || encoding.has_id_inputs()) continue;
    data.targets.offsets.push_back(target.offset);
    data.targets.scales.push_back(target.scale);
  }
}

std::vector<std::vector<int64_t>> count_categories(const TableData& table) {
  const auto inputs = table.train["input"].values.accessor<float, 2>();
  std::vector<std::vector<int64_t>> rows(inputs.size(1));
  for (int64_t place = 0; const ColumnEncoding& column : table.encoding.inputs) {
    if (column.type == ColumnEncoding::Type::category_id) {
      rows[place].resize(column.labels.size() + 1);
      for (int64_t row = 0; row < inputs.size(0); ++row) ++rows[place][static_cast<size_t>(inputs[row][place])];
    }
    place += column.width();
  }
  return rows;
}

Data data_of(kindling::detail::LoadedTable loaded, const TableSource& source, const TableOptions& options) {
  TableData& table = loaded.data;
  const auto named = [](const Dataset& rows, const Shards& path) { return Table{rows, path.string(), path.string()}; };
  const auto held_out = [&](const Dataset& share, const Shards& own) {
    if (!own.empty()) return HeldOut{named(table.encoding.read(own, {.with_targets = true, .raw_targets = true}), own)};
    return share.rows() > 0 ? HeldOut{named(share, source.path)} : HeldOut();
  };
  Data data{named(table.train, source.path), held_out(table.validation, source.validation_path),
            held_out(table.test, source.test_path)};
  describe_targets(table.encoding, data);
  for (const ColumnEncoding& input : table.encoding.inputs) {
    if (input.type == ColumnEncoding::Type::id) data.id_counts.push_back(std::ssize(input.labels) + 1);
  }
  if (options.inputs == TableInputs::rich_with_ids) data.category_rows = count_categories(table);
  data.validates_on_latest = loaded.holds_out_latest && table.validation.rows() > 0;
  data.notes = std::move(table.notes);
  if (table.target_may_be_classes) {
    data.notes.emplace_back(
        R"(the target has only a few whole values and is taken as a quantity; "loss": "cross_entropy" makes them classes)");
  }
  data.reader = std::make_shared<TableInputReader>(
      std::move(table.encoding),
      TableOrigin{source.path, source.validation_path, source.test_path, kindling::detail::hints_for(options),
                  std::move(loaded.parts), std::move(loaded.giveaways)});
  return data;
}

// A short load says nothing. A long one gives a line now and then, at ever longer intervals.
kindling::detail::TableProgress loading_progress(const Shards& path) {
  using Clock = std::chrono::steady_clock;
  return [name = path.string(), began = Clock::now(), due = 3.0](int64_t rows) mutable {
    const double seconds = std::chrono::duration<double>(Clock::now() - began).count();
    if (seconds < due) return;
    due = seconds + std::clamp(seconds / 2, 3.0, 60.0);
    std::cerr << kindling::detail::printable(c10::str("reading    ", name, ": ", kindling::detail::with_commas(rows),
                                                      " rows in ", kindling::detail::format_duration(seconds))) +
                     '\n';
  };
}

Data TableSource::operator()(const DataRequest& request) const {
  const TableOptions settled = table_options(*this, request);
  const auto* stored = dynamic_cast<const TableInputReader*>(request.stored.get());
  kindling::detail::LoadedTable loaded =
      kindling::detail::load_table(path, settled, stored != nullptr ? &stored->encoding() : nullptr,
                                   request.is_verbose ? loading_progress(path) : nullptr);
  if (stored == nullptr) std::ranges::for_each(loaded.giveaways, warn);
  return data_of(std::move(loaded), *this, settled);
}

DataFactory read_table_keys(Section& section, bool is_parquet) {
  TableSource source;
  source.is_parquet = is_parquet;
  source.path =
      section.required<Shards>("path", c10::str(is_parquet ? "The Parquet file" : "The CSV file, gzipped or not",
                                                ", or a folder, glob or list of shards."));
  read_column_keys(section, source.options);
  read_cell_keys(section, source);
  if (!is_parquet) read_dialect_keys(section, source);
  read_split_keys(section, source);
  return source;
}

}  // namespace

std::optional<FoldedTable> folded_table(const DataFactory& factory, const DataRequest& request, int64_t count) {
  if (factory.target<TableSource>() == nullptr) return std::nullopt;
  TableSource source = *factory.target<TableSource>();
  source.validation_path = source.test_path = {};
  const TableOptions options = table_options(source, request);
  const auto folds = std::make_shared<kindling::detail::TableFolds>(source.path, options, count);
  const auto load = [=](int64_t fold, double validation) {
    kindling::detail::LoadedTable loaded = folds->load(fold, validation);
    std::ranges::for_each(loaded.giveaways, warn);
    return data_of(std::move(loaded), source, options);
  };
  return FoldedTable{load, folds->folds_of_rows()};
}

std::string encoding_key(Section& section) {
  const auto name = section.get<std::string>(
      "encoding", "auto",
      "A name that iconv knows, such as windows-1252. auto is UTF-8. A byte-order mark overrules it.");
  return name == "auto" ? "" : name;
}

std::vector<std::string> columns_key(Section& section) {
  return section.names("columns", "For a file with no header: the names of all its columns, in order.");
}

bool quotes_key(Section& section) {
  return section.get(
      "quotes_span_lines", false,
      "Whether a quoted cell may hold tabs and line breaks, even if all lines have the same number of tabs.");
}

LabelCase label_case_key(Section& section) {
  return section.choice<LabelCase>(
      "label_case", {{"auto", LabelCase::automatic}, {"keep", LabelCase::keep}, {"fold", LabelCase::fold}},
      "Whether classes that differ only in case stay apart, or are one. auto folds true, false, yes and no, and "
      "refuses others.");
}

void add_table_sources(Registry& registry) {
  registry.data.add("csv", "A table of numbers, categories and dates, as text.",
                    [](Section& section) { return read_table_keys(section, /*is_parquet=*/false); });
  registry.data.add("parquet", "The same, in a Parquet file.",
                    [](Section& section) { return read_table_keys(section, /*is_parquet=*/true); });
  registry.readers["csv"] = [](const nlohmann::json& saved) {
    return std::make_shared<TableInputReader>(TableEncoding::from_json(saved));
  };
}

}  // namespace kindling::trainer::detail
