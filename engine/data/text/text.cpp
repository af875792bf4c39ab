#include <kindling/engine/data/text/text.hpp>

#include <cmath>
#include <utility>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/splits.hpp>
#include <kindling/engine/data/text/detail/text_files.hpp>
#include <kindling/engine/io/detail/input_file.hpp>
#include <kindling/engine/io/detail/text.hpp>

namespace kindling {
namespace detail {
namespace {

std::filesystem::path tokenizer_path(const std::filesystem::path& path) {
  return std::filesystem::is_directory(path) ? path / "tokenizer.json" : path;
}

std::string tokenizer_text(InputFile& file) {
  return unicode_text(file.read_rest(Tokenizer::max_file_bytes), file.path());
}

// Special tokens tend to come last.
std::optional<int32_t> id_of_token(const std::string& token, const Tokenizer& tokenizer) {
  for (auto id = static_cast<int32_t>(tokenizer.size) - 1; id >= 0 && !token.empty(); --id) {
    if (tokenizer.decode(id) == token) return id;
  }
  return std::nullopt;
}

// The "pad_token" of one of the files that transformers saves beside a tokenizer.json, or else empty.
std::string pad_token_in(const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) return {};
  InputFile file(path);
  const auto config = nlohmann::json::parse(tokenizer_text(file), nullptr, /*allow_exceptions=*/false);
  if (!config.is_object()) file.fail("it is not a JSON object");
  const nlohmann::json entry = config.value("pad_token", nlohmann::json());
  const nlohmann::json& token = entry.contains("content") ? entry["content"] : entry;
  return token.is_string() ? token.get<std::string>() : "";
}

// Passes the content of a tokenizer.json to `make`, whose errors then name the file.
template <class Make>
auto from_tokenizer_file(const std::filesystem::path& path, const Make& make) {
  InputFile file(tokenizer_path(path));
  const std::string json = tokenizer_text(file);
  try {
    return make(json);
  } catch (const InputError& error) {
    file.fail(error.what());
  }
}

// The padding token, if anything names one.
std::optional<int32_t> stated_padding(const TextOptions& options, const TextEncoding& encoding) {
  const Tokenizer& tokenizer = encoding.tokenizer();
  if (options.pad_token) {
    if (const auto id = id_of_token(*options.pad_token, tokenizer)) return id;
    throw InputError("the pad_token \"", *options.pad_token, "\" is not in the tokenizer's vocabulary");
  }
  if (options.pad_token_id) return options.pad_token_id;
  for (const char* name : {"tokenizer_config.json", "special_tokens_map.json"}) {
    if (const auto id = id_of_token(pad_token_in(tokenizer_path(options.tokenizer).parent_path() / name), tokenizer))
      return id;
  }
  const auto file = nlohmann::json::parse(encoding.settings().tokenizer);
  return file.contains("padding") && !file["padding"].is_null() ? std::optional(tokenizer.padding) : std::nullopt;
}

}  // namespace

class TextLoader {
 public:
  static TextEncoding new_encoding(const TextOptions& options) {
    TextEncoding encoding = from_tokenizer_file(options.tokenizer, [&](const std::string& json) {
      return TextEncoding({.tokenizer = json,
                           .text_column = options.text,
                           .target_column = options.target,
                           .id_columns = options.id,
                           .encoding = options.encoding,
                           .max_length = options.max_length,
                           .columns = options.columns,
                           .label_case = options.label_case,
                           .missing = options.missing,
                           .quotes_span_lines = options.quotes_span_lines});
    });
    encoding.settings_.padding = stated_padding(options, encoding);
    return encoding;
  }

  static void read_labelled(const std::filesystem::path& path, const TextOptions& options, TextData& data) {
    const auto rows_of = [&](const auto& file) {
      return data.encoding.fit_labelled(file, dialect(options), data.notes);
    };
    const Dataset all = rows_of(path);
    const RowSplit split = stratified_split(all["target"].values, {options.validation, options.test, options.seed});
    const auto held_out = [&](const std::filesystem::path& own, const at::Tensor& share) {
      if (!own.empty()) return rows_of(own);
      return share.numel() > 0 ? all.select(share) : Dataset();
    };
    data.train = all.select(split.train);
    data.validation = held_out(options.validation_path, split.validation);
    data.test = held_out(options.test_path, split.test);
    data.notes.push_back("the labels are " + short_list(data.encoding.settings().classes));
  }

  // The end of the text is held out, since rows from all over would be much like their neighbours in training.
  static void read_running(const std::filesystem::path& path, const TextOptions& options, TextData& data) {
    const TextEncoding& encoding = data.encoding;
    const TokenIds tokens = encoding.tokens_of(path, dialect(options));
    std::span<const int32_t> rest = tokens;
    const auto held_out = [&](const std::filesystem::path& own, double share) {
      if (!own.empty()) return encoding.windows(encoding.tokens_of(own, dialect(options)), own);
      if (share == 0) return Dataset();
      const auto count = std::min<size_t>(rest.size(), std::llround(share * static_cast<double>(tokens.size())));
      return encoding.windows(std::exchange(rest, rest.first(rest.size() - count)).last(count), path);
    };
    data.test = held_out(options.test_path, options.test);
    data.validation = held_out(options.validation_path, options.validation);
    data.train = encoding.windows(rest, path);
    data.notes.push_back("next-token prediction on " + counted(std::ssize(rest), "training token"));
  }

 private:
  static TextDialect dialect(const TextOptions& options) {
    return {options.encoding, options.columns, options.quotes_span_lines};
  }
};

}  // namespace detail

Tokenizer Tokenizer::load(const std::filesystem::path& path) {
  return detail::from_tokenizer_file(path, [](const std::string& json) { return Tokenizer(json); });
}

TextData read_text(const std::filesystem::path& path, const TextOptions& options, const TextEncoding* fitted) {
  using detail::TextLoader;
  TextOptions own = options;
  if (!own.validation_path.empty()) own.validation = 0;
  if (!own.test_path.empty()) own.test = 0;
  if (!(own.validation >= 0 && own.test >= 0)) throw InputError("validation and test must not be below 0");
  if (own.validation + own.test >= 1) throw InputError("validation and test leave nothing to train on");
  TextData data{{}, {}, {}, fitted != nullptr ? *fitted : TextLoader::new_encoding(own), {}};
  (data.encoding.classifies() ? TextLoader::read_labelled : TextLoader::read_running)(path, own, data);
  return data;
}

}  // namespace kindling
