#include <kindling/apps/trainer/sources/text_source.hpp>

#include <nlohmann/json.hpp>

#include <kindling/apps/trainer/sources/array_reader.hpp>
#include <kindling/apps/trainer/sources/table_source.hpp>
#include <kindling/apps/trainer/sources/text_reader.hpp>
#include <kindling/engine/base/detail/ignored_label.hpp>
#include <kindling/engine/data/text/text.hpp>

namespace kindling::trainer::detail {
namespace {

// A model with a loss of its own shifts the targets itself, so a source gives the tokens themselves.
Dataset with_unshifted_targets(const Dataset& rows) {
  Dataset result;
  for (Column column : rows) {
    if (column.name == "target")
      column.values = rows["input"].values.where(rows[TextEncoding::mask].values, kindling::detail::ignored_label);
    result.add(std::move(column));
  }
  return result;
}

int64_t max_length_for(int64_t wanted, const DataRequest& request) {
  const int64_t usual = TextOptions().max_length;
  const int64_t limit = request.model ? request.model->max_length : 0;
  if (limit > 0 && wanted > limit)
    throw InputError("max_length is ", wanted, ", but the model takes at most ", limit, " tokens");
  if (wanted > 0) return wanted;
  return limit > 0 && (request.model->has_fixed_length || limit < usual) ? limit : usual;
}

// `options.max_length` is 0 if the config leaves it open.
Data load_text(const std::filesystem::path& path, TextOptions options, const DataRequest& request) {
  const bool classifies = !options.target.empty();
  if (classifies && request.kind == TaskKind::regression)
    throw InputError("text is classified with the loss cross_entropy or bce");
  if (!classifies && request.kind && request.kind != TaskKind::multiclass)
    throw InputError("next-token prediction takes the loss cross_entropy; to classify the texts, set \"target\"");
  const auto* stored = dynamic_cast<const TextReader*>(request.stored.get());
  if (stored == nullptr) options.max_length = max_length_for(options.max_length, request);
  if (request.model) options.pad_token_id = request.model->padding;
  options.seed = request.seed;
  const TextData text = read_text(path, options, stored != nullptr ? &stored->encoding : nullptr);

  const auto table_of = [&](const Dataset& rows, const std::filesystem::path& own) {
    const std::string origin = own.empty() ? path : own;
    return Table{classifies ? rows : with_unshifted_targets(rows), origin, origin};
  };
  Data data{.train = table_of(text.train, path),
            .reader = std::make_shared<TextReader>(text.encoding),
            .notes = text.notes,
            .mask = TextEncoding::mask};
  if (text.validation.rows() > 0) data.validation.table = table_of(text.validation, options.validation_path);
  if (text.test.rows() > 0) data.test.table = table_of(text.test, options.test_path);
  if (classifies) {
    data.targets = {{options.target}, text.encoding.settings().classes};
    data.classes = std::ssize(data.targets.classes);
    return data;
  }
  const Tokenizer& tokenizer = text.encoding.tokenizer();
  data.kind = TaskKind::multiclass;
  data.targets.is_next_token = true;
  for (int32_t id = 0; id < tokenizer.size; ++id) data.targets.classes.push_back(tokenizer.decode(id));
  // A model's vocabulary is often rounded up.
  const auto& scores = request.model ? request.model->prediction_shape : std::nullopt;
  data.classes = scores && scores->size() == 2 && scores->back() > 1 ? scores->back() : tokenizer.size;
  return data;
}

DataFactory read_text_keys(Section& section) {
  const auto path = section.required<std::filesystem::path>(
      "path", "A CSV, JSON Lines or plain text file, gzipped or not, or a Parquet file.");
  TextOptions options;
  options.tokenizer =
      section.required<std::filesystem::path>("tokenizer", "A Hugging Face tokenizer.json, or its folder.");
  options.pad_token = section.optional<std::string>(
      "pad_token", "The token that rows are padded with. By default the model's, or else the tokenizer's.");
  options.text = section.get("text", options.text, "The column with the text.");
  options.target =
      section.optional<std::string>("target", "The column with the labels. Without it, the next token is predicted.")
          .value_or("");
  options.id = section.names("id", "Columns that come back with the predictions.");
  options.max_length =
      section
          .integer_or_auto("max_length",
                           "The most tokens in a row. auto is 128, unless the model takes fewer or has a fixed length.",
                           {.at_least = 2, .at_most = 1e6})
          .value_or(0);
  options.missing = section.optional<std::vector<std::string>>(
      "missing", "The labels that stand for none. By default NA, null and the like, which are an error among words.");
  options.label_case = label_case_key(section);
  options.encoding = encoding_key(section);
  options.columns = columns_key(section);
  options.quotes_span_lines = quotes_key(section);
  const auto held_out = [&](const char* key, double& share, std::filesystem::path& own, const char* summary) {
    const auto file_keys = [&](Section& file) {
      own = file.required<std::filesystem::path>("path", "A file of the same kind.");
    };
    share = section.fraction_or_section(key, share, summary, file_keys).value_or(0);
  };
  held_out("validation", options.validation, options.validation_path,
           "The share of the text to validate on, 0 for none, or a file of its own.");
  held_out("test", options.test, options.test_path, "The same for text that is scored once, at the end.");
  return [path, options](const DataRequest& request) { return load_text(path, options, request); };
}

}  // namespace

nlohmann::json TextReader::save() const { return encoding.to_json(); }

void TextReader::read(const Input& input, const std::function<void(const InputChunk&)>& take) const {
  if (!input.target_path.empty())
    throw InputError(input.target_path.string(), ": the targets of text are in the same file");
  encoding.read(input.path, {.with_targets = input.with_targets, .encoding = input.encoding},
                [&](const TableChunk& chunk) {
                  if (encoding.classifies() || !input.with_targets) return take({chunk.rows, chunk.ids});
                  hand_on_in_chunks(with_unshifted_targets(chunk.rows), take);
                });
}

Dataset TextReader::encode(const std::vector<TableRecord>& records) const {
  const std::string& column = encoding.settings().text_column;
  std::vector<std::string> texts;
  for (const TableRecord& record : records) {
    const auto cell = record.find(column);
    const auto* text = cell == record.end() ? nullptr : std::get_if<std::string>(&cell->second);
    if (text == nullptr)
      throw InputError("record ", texts.size(), " (counting from 0) has no text under \"", column, '"');
    texts.push_back(*text);
  }
  return encoding.encode(texts);
}

void add_text_source(Registry& registry) {
  registry.data.add("text", "Tokenized text, to classify or to predict the next token of.", read_text_keys);
  registry.readers["text"] = [](const nlohmann::json& saved) {
    return std::make_shared<TextReader>(TextEncoding::from_json(saved));
  };
}

}  // namespace kindling::trainer::detail
