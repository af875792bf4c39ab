#include <kindling/apps/trainer/detail/text_source.hpp>

#include <cmath>

#include <nlohmann/json.hpp>

#include <kindling/apps/trainer/detail/table_source.hpp>
#include <kindling/apps/trainer/detail/text_reader.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/splits.hpp>
#include <kindling/engine/io/detail/input_file.hpp>
#include <kindling/engine/io/detail/text.hpp>

namespace kindling::trainer::detail {
namespace {

constexpr int64_t default_max_length = 128;

// A share of the training file, or a file of its own.
struct HeldOutText {
  double share = 0;
  std::filesystem::path path{};
};

struct TextSource {
  std::filesystem::path path;
  std::filesystem::path tokenizer;
  std::optional<std::string> pad_token;
  /// Its `max_length` is 0 if the config leaves that open.
  TextSettings settings;
  TextDialect dialect;
  HeldOutText validation;
  HeldOutText test;
};

Table table_of(const Dataset& rows, const std::filesystem::path& path) { return {rows, path.string(), path.string()}; }

std::string tokenizer_text(kindling::detail::InputFile& file) {
  return kindling::detail::unicode_text(file.read_rest(kindling::detail::Tokenizer::max_file_bytes), file.path());
}

// Special tokens tend to come last.
std::optional<int32_t> id_of_token(const std::string& token, const kindling::detail::Tokenizer& tokenizer) {
  for (auto id = static_cast<int32_t>(tokenizer.size) - 1; id >= 0 && !token.empty(); --id) {
    if (tokenizer.decode(id) == token) return id;
  }
  return std::nullopt;
}

// The "pad_token" of one of the files that transformers saves beside a tokenizer.json, or else empty.
std::string pad_token_in(const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) return {};
  kindling::detail::InputFile file(path);
  const auto config = nlohmann::json::parse(tokenizer_text(file), nullptr, /*allow_exceptions=*/false);
  if (!config.is_object()) file.fail("it is not a JSON object");
  const nlohmann::json entry = config.value("pad_token", nlohmann::json());
  const nlohmann::json& token = entry.contains("content") ? entry["content"] : entry;
  return token.is_string() ? token.get<std::string>() : "";
}

// The padding token, if anything names one.
std::optional<int32_t> stated_padding(const TextSource& source, const DataRequest& request, const TextReader& reader,
                                      const std::filesystem::path& folder) {
  if (source.pad_token) {
    if (const auto id = id_of_token(*source.pad_token, reader.tokenizer())) return id;
    throw InputError("the pad_token \"", *source.pad_token, "\" is not in the tokenizer's vocabulary");
  }
  if (request.model && request.model->padding) return request.model->padding;
  for (const char* name : {"tokenizer_config.json", "special_tokens_map.json"}) {
    if (const auto id = id_of_token(pad_token_in(folder / name), reader.tokenizer())) return id;
  }
  const auto file = nlohmann::json::parse(reader.settings().tokenizer);
  return file.contains("padding") && !file["padding"].is_null() ? std::optional(reader.tokenizer().padding)
                                                                : std::nullopt;
}

std::shared_ptr<TextReader> make_reader(const TextSource& source, const DataRequest& request) {
  if (const auto* stored = dynamic_cast<const TextReader*>(request.stored.get()))
    return std::make_shared<TextReader>(*stored);
  TextSettings settings = source.settings;
  const int64_t limit = request.model ? request.model->max_length : 0;
  if (limit > 0 && settings.max_length > limit)
    throw InputError("max_length is ", settings.max_length, ", but the model takes at most ", limit, " tokens");
  if (settings.max_length == 0)
    settings.max_length =
        limit > 0 && (request.model->has_fixed_length || limit < default_max_length) ? limit : default_max_length;
  const bool is_folder = std::filesystem::is_directory(source.tokenizer);
  const std::filesystem::path path = is_folder ? source.tokenizer / "tokenizer.json" : source.tokenizer;
  kindling::detail::InputFile file(path);
  settings.tokenizer = tokenizer_text(file);
  std::shared_ptr<TextReader> reader;
  try {
    reader = std::make_shared<TextReader>(std::move(settings));
  } catch (const InputError& error) {
    file.fail(error.what());
  }
  reader->set_padding(stated_padding(source, request, *reader, path.parent_path()));
  return reader;
}

Data labelled_texts(const TextSource& source, const DataRequest& request, TextReader& reader) {
  if (request.kind == TaskKind::regression) throw InputError("text is classified with the loss cross_entropy or bce");
  Data data;
  const Dataset all = reader.fit_labelled(source.path, source.dialect, data.notes);
  const RowSplit split =
      stratified_split(all["target"].values, {source.validation.share, source.test.share, request.seed});
  const auto held_out = [&](const HeldOutText& own, const at::Tensor& share) {
    if (!own.path.empty())
      return HeldOut{table_of(reader.fit_labelled(own.path, source.dialect, data.notes), own.path)};
    return share.numel() > 0 ? HeldOut{table_of(all.select(share), source.path)} : HeldOut();
  };
  data.train = table_of(all.select(split.train), source.path);
  data.validation = held_out(source.validation, split.validation);
  data.test = held_out(source.test, split.test);
  data.targets = {{source.settings.target_column}, reader.settings().classes};
  data.classes = std::ssize(data.targets.classes);
  data.notes.push_back("the labels are " + kindling::detail::short_list(data.targets.classes));
  return data;
}

// The end of the text is held out, since rows from all over would be much like their neighbours in training.
Data running_text(const TextSource& source, const DataRequest& request, const TextReader& reader) {
  if (request.kind && request.kind != TaskKind::multiclass)
    throw InputError("next-token prediction takes the loss cross_entropy; to classify the texts, set \"target\"");
  const kindling::detail::TokenIds tokens = reader.tokens_of(source.path, source.dialect);
  std::span<const int32_t> rest = tokens;
  const auto held_out = [&](const HeldOutText& own) {
    if (!own.path.empty())
      return HeldOut{table_of(reader.windows(reader.tokens_of(own.path, source.dialect), own.path), own.path)};
    if (own.share == 0) return HeldOut();
    const auto count = std::min<size_t>(rest.size(), std::llround(own.share * static_cast<double>(tokens.size())));
    const auto end = std::exchange(rest, rest.first(rest.size() - count)).last(count);
    return HeldOut{table_of(reader.windows(end, source.path), source.path)};
  };
  Data data;
  data.test = held_out(source.test);
  data.validation = held_out(source.validation);
  data.train = table_of(reader.windows(rest, source.path), source.path);
  data.kind = TaskKind::multiclass;
  data.targets.is_next_token = true;
  for (int32_t id = 0; id < reader.tokenizer().size; ++id)
    data.targets.classes.push_back(reader.tokenizer().decode(id));
  // A model's vocabulary is often rounded up.
  const auto& scores = request.model ? request.model->prediction_shape : std::nullopt;
  data.classes = scores && scores->size() == 2 && scores->back() > 1 ? scores->back() : reader.tokenizer().size;
  data.notes.push_back("next-token prediction on " + kindling::detail::counted(std::ssize(rest), "training token"));
  return data;
}

Data load_text(const TextSource& source, const DataRequest& request) {
  if (source.validation.share + source.test.share >= 1)
    throw InputError("validation and test leave nothing to train on");
  const std::shared_ptr<TextReader> reader = make_reader(source, request);
  Data data = reader->classifies() ? labelled_texts(source, request, *reader) : running_text(source, request, *reader);
  data.mask = TextReader::mask;
  data.reader = reader;
  return data;
}

DataFactory read_text_keys(Section& section) {
  TextSource source;
  source.path = section.required<std::filesystem::path>(
      "path", "A CSV, JSON Lines or plain text file, gzipped or not, or a Parquet file.");
  source.tokenizer =
      section.required<std::filesystem::path>("tokenizer", "A Hugging Face tokenizer.json, or its folder.");
  source.pad_token = section.optional<std::string>(
      "pad_token", "The token that rows are padded with. By default the model's, or else the tokenizer's.");
  TextSettings& settings = source.settings;
  settings.text_column = section.get<std::string>("text", "text", "The column with the text.");
  settings.target_column =
      section.optional<std::string>("target", "The column with the labels. Without it, the next token is predicted.")
          .value_or("");
  settings.id_columns = section.names("id", "Columns that come back with the predictions.");
  settings.max_length =
      section
          .integer_or_auto("max_length",
                           "The most tokens in a row. auto is 128, unless the model takes fewer or has a fixed length.",
                           {.at_least = 2, .at_most = 1e6})
          .value_or(0);
  settings.missing = section.optional<std::vector<std::string>>(
      "missing", "The labels that stand for none. By default NA, null and the like, which are an error among words.");
  settings.label_case = label_case_key(section);
  source.dialect = {encoding_key(section), columns_key(section), quotes_key(section)};
  settings.encoding = source.dialect.encoding;
  settings.columns = source.dialect.columns;
  const auto held_out = [&](const char* key, double fallback, const char* summary) {
    HeldOutText own;
    const auto file_keys = [&](Section& file) {
      own.path = file.required<std::filesystem::path>("path", "A file of the same kind.");
    };
    own.share = section.fraction_or_section(key, fallback, summary, file_keys).value_or(0);
    return own;
  };
  source.validation =
      held_out("validation", 0.2, "The share of the text to validate on, 0 for none, or a file of its own.");
  source.test = held_out("test", 0, "The same for text that is scored once, at the end.");
  return [source](const DataRequest& request) { return load_text(source, request); };
}

}  // namespace

void add_text_source(Registry& registry) {
  registry.data.add("text", "Tokenized text, to classify or to predict the next token of.", read_text_keys);
  registry.readers["text"] = TextReader::from_json;
}

}  // namespace kindling::trainer::detail
