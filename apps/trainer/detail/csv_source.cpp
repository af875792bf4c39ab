#include <kindling/apps/trainer/detail/csv_source.hpp>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/table/table.hpp>

namespace kindling::trainer::detail {
namespace {

class CsvInputReader final : public InputReader {
 public:
  explicit CsvInputReader(TableEncoding encoding) : encoding_(std::move(encoding)) {}

  [[nodiscard]] const TableEncoding& encoding() const noexcept { return encoding_; }
  [[nodiscard]] std::string type() const override { return "csv"; }
  [[nodiscard]] nlohmann::json save() const override { return encoding_.to_json(); }

  void read(const Input& input, const std::function<void(const InputChunk&)>& take) const override {
    if (!input.target_path.empty())
      throw InputError(input.target_path.string(), ": a table's targets are columns of the same file");
    encoding_.read(input.path, {input.with_targets, /*raw_targets=*/true},
                   [&](const TableChunk& chunk) { take({chunk.rows, chunk.ids}); });
  }
  [[nodiscard]] std::vector<std::string> id_names(const Input& input) const override {
    return encoding_.id_columns_in(input.path);
  }
  [[nodiscard]] Dataset encode(const std::vector<TableRecord>& records) const override {
    return encoding_.encode(records);
  }

 private:
  TableEncoding encoding_;
};

struct CsvSource {
  std::string place;
  std::filesystem::path path;
  TableOptions options;
  std::optional<std::string> delimiter;
  /// Empty unless those rows have a file of their own.
  std::filesystem::path validation_path;
  std::filesystem::path test_path;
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

void read_dialect_keys(Section& section, CsvSource& source) {
  TableOptions& options = source.options;
  options.encoding = encoding_key(section);
  source.delimiter = section.optional<std::string>(
      "delimiter", "The character between cells. By default a comma, semicolon, tab or bar, as the header shows.");
  options.decimal = section.choice<char>("decimal", {{"auto", '\0'}, {".", '.'}, {",", ','}}, "The decimal mark.");
  options.header_line =
      section.integer_or_auto("header_line", "The line that names the columns, counting from 1.", {.at_least = 1})
          .value_or(0);
  options.missing = section.get("missing", options.missing, "What stands for no value, besides an empty cell.");
}

void read_split_keys(Section& section, CsvSource& source) {
  const auto share = [&](const char* key, double fallback, const char* summary, std::filesystem::path& path) {
    const auto file_keys = [&](Section& own) {
      path = own.required<std::filesystem::path>("path", "A CSV file with the same columns.");
    };
    return section.fraction_or_section(key, fallback, summary, file_keys).value_or(0);
  };
  TableOptions& options = source.options;
  options.validation =
      share("validation", options.validation, "The share of the rows to validate on, 0 for none, or a file of its own.",
            source.validation_path);
  options.test = share("test", options.test, "The same for data that is scored once, at the end.", source.test_path);
  options.split = section.choice<SplitBy>("split",
                                          {{"auto", SplitBy::automatic},
                                           {"random", SplitBy::random},
                                           {"stratified", SplitBy::stratified},
                                           {"group", SplitBy::group},
                                           {"time", SplitBy::time}},
                                          "How rows are held out. By default stratified for classes, else random.");
  options.split_column =
      section
          .optional<std::string>("split_column", "The groups or the times, or what to stratify by if not the target.")
          .value_or("");
}

TableOptions table_options(const CsvSource& source, const DataRequest& request) {
  TableOptions options = source.options;
  const auto require = [&](bool holds, const char* fault) {
    if (!holds) throw InputError(source.place, ": ", fault);
  };
  require(!options.target.empty(), R"(the key "target" is missing: the column to predict)");
  if (request.takes_ids) {
    require(!options.user.empty() && !options.item.empty(), R"(this model takes ids, so it needs "user" and "item")");
  } else {
    require(options.user.empty() && options.item.empty(),
            R"("user" and "item" are for a recommender; for this model, list those columns in "categorical")");
  }
  if (source.delimiter) {
    const std::string letter = source.delimiter == "\\t" || source.delimiter == "tab" ? "\t" : *source.delimiter;
    require(letter.size() == 1, R"("delimiter" must be one ASCII character, or "tab")");
    options.delimiter = letter[0];
  }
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

Data load_csv(const CsvSource& source, const DataRequest& request) {
  const auto* stored = dynamic_cast<const CsvInputReader*>(request.stored.get());
  TableData table = kindling::detail::read_table(source.path, table_options(source, request),
                                                 stored != nullptr ? &stored->encoding() : nullptr);
  const auto named = [](const Dataset& rows, const std::filesystem::path& path) {
    return Table{rows, path.string(), path.string()};
  };
  const auto held_out = [&](const Dataset& share, const std::filesystem::path& own) {
    if (!own.empty()) return HeldOut{named(table.encoding.read(own, {.with_targets = true, .raw_targets = true}), own)};
    return share.rows() > 0 ? HeldOut{named(share, source.path)} : HeldOut();
  };
  Data data{named(table.train, source.path), held_out(table.validation, source.validation_path),
            held_out(table.test, source.test_path)};
  describe_targets(table.encoding, data);
  for (const ColumnEncoding& input : table.encoding.inputs) {
    if (input.type == ColumnEncoding::Type::id) data.id_counts.push_back(std::ssize(input.labels) + 1);
  }
  data.notes = std::move(table.notes);
  if (table.target_may_be_classes) {
    data.notes.emplace_back(
        R"(the target has only a few whole values and is taken as a quantity; "loss": "cross_entropy" makes them classes)");
  }
  data.reader = std::make_shared<CsvInputReader>(std::move(table.encoding));
  return data;
}

DataFactory read_csv_keys(Section& section) {
  CsvSource source;
  source.place = section.place();
  source.path = section.required<std::filesystem::path>("path", "The CSV file, gzipped or not.");
  read_column_keys(section, source.options);
  read_dialect_keys(section, source);
  read_split_keys(section, source);
  return [source](const DataRequest& request) { return load_csv(source, request); };
}

}  // namespace

std::string encoding_key(Section& section) {
  const auto name = section.get<std::string>(
      "encoding", "auto", "A name that iconv knows, such as shift_jis. auto takes UTF-8, UTF-16 and Windows-1252.");
  return name == "auto" ? "" : name;
}

void add_csv_source(Registry& registry) {
  registry.data.add("csv", "A table with a header. Numbers are standardized, and categories one-hot.", read_csv_keys);
  registry.readers["csv"] = [](const nlohmann::json& saved) {
    return std::make_shared<CsvInputReader>(TableEncoding::from_json(saved));
  };
}

}  // namespace kindling::trainer::detail
