#include <kindling/engine/data/text/text.hpp>

#include <cmath>
#include <ctime>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/splits.hpp>
#include <kindling/engine/data/text/detail/tokenizer_folder.hpp>
#include <kindling/engine/data/text/tasks/detail/row_reader.hpp>
#include <kindling/engine/data/text/tasks/detail/running_text.hpp>

namespace kindling {
namespace detail {
namespace {

// Special tokens tend to come last.
std::optional<int32_t> id_of_token(const std::string& token, const Tokenizer& tokenizer) {
  for (auto id = static_cast<int32_t>(tokenizer.size) - 1; id >= 0 && !token.empty(); --id) {
    if (tokenizer.decode(id) == token) return id;
  }
  return std::nullopt;
}

// Passes the content of a tokenizer.json to `make`, whose errors then name the file.
template <class Make>
auto from_tokenizer_file(const std::filesystem::path& path, const Make& make) {
  const std::string json = read_tokenizer_file(tokenizer_path(path));
  try {
    return make(json);
  } catch (const InputError& error) {
    throw InputError(tokenizer_path(path).string(), ": ", error.what());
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
  if (const auto id = id_of_token(special_tokens_beside(options.tokenizer)["pad_token"], tokenizer)) return id;
  return tokenizer.is_padding_guessed ? std::nullopt : std::optional(tokenizer.padding);
}

int32_t end_token_of(const std::filesystem::path& path, const Tokenizer& tokenizer) {
  if (const auto id = id_of_token(special_tokens_beside(path)["eos_token"], tokenizer)) return *id;
  if (tokenizer.end_of_text) return *tokenizer.end_of_text;
  throw InputError("the tokenizer has no token to end an answer with; name its eos_token in tokenizer_config.json");
}

ChatSettings chat_settings(const std::filesystem::path& path) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  return {chat_template_beside(path), special_tokens_beside(path), timegm(&local)};
}

}  // namespace

class TextLoader {
 public:
  static TextEncoding new_encoding(const TextOptions& options) {
    const TextTask task = options.task.value_or(options.target.empty() ? TextTask::next_token : TextTask::label);
    if (options.target.empty() != (task == TextTask::next_token || task == TextTask::chat))
      throw InputError("this task ", options.target.empty() ? "needs a" : "takes no", " target column");
    TextEncoding encoding = from_tokenizer_file(options.tokenizer, [&](const std::string& json) {
      return TextEncoding({.tokenizer = json,
                           .task = task,
                           .text_column = options.text,
                           .pair_column = options.text_pair,
                           .target_column = options.target,
                           .id_columns = options.id,
                           .encoding = options.encoding,
                           .max_length = options.max_length,
                           .tag_names = options.tag_names,
                           .columns = options.columns,
                           .label_case = options.label_case,
                           .missing = options.missing,
                           .quotes_span_lines = options.quotes_span_lines});
    });
    TextSettings& settings = encoding.settings_;
    settings.padding = stated_padding(options, encoding);
    if (task == TextTask::chat) {
      settings.chat = chat_settings(options.tokenizer);
    } else if (settings.has_answers()) {
      settings.end_token = end_token_of(options.tokenizer, encoding.tokenizer());
    }
    return encoding;
  }

  static void read_rows(const Shards& path, const TextOptions& options, TextData& data) {
    const TextSettings& settings = data.encoding.settings();
    const Dataset all = rows_of(path, options, data);
    const SplitOptions shares{options.validation, options.test, options.seed};
    const RowSplit split = settings.task == TextTask::label ? stratified_split(all["target"].values, shares)
                                                            : random_split(all.rows(), shares);
    const auto held_out = [&](const Shards& own, const at::Tensor& share) {
      if (!own.empty()) return rows_of(own, options, data);
      return share.numel() > 0 ? all.select(share) : Dataset();
    };
    data.train = all.select(split.train);
    data.validation = held_out(options.validation_path, split.validation);
    data.test = held_out(options.test_path, split.test);
    if (settings.has_classes()) data.notes.push_back("the labels are " + short_list(settings.classes));
  }

  // The end of the text is held out, since rows from all over would be much like their neighbours in training.
  static void read_running(const Shards& path, const TextOptions& options, TextData& data) {
    const RunningText text(data.encoding, path, dialect(options));
    int64_t rest = text.size();
    const auto held_out = [&](const Shards& own, double share) {
      if (!own.empty()) return RunningText(data.encoding, own, dialect(options)).windows();
      if (share == 0) return Dataset();
      const int64_t end = rest;
      rest -= std::min<int64_t>(rest, std::llround(share * static_cast<double>(text.size())));
      return text.windows(rest, end);
    };
    data.test = held_out(options.test_path, options.test);
    data.validation = held_out(options.validation_path, options.validation);
    data.train = text.windows(0, rest);
    data.notes.push_back("next-token prediction on " + counted(rest, "training token"));
  }

 private:
  static TextDialect dialect(const TextOptions& options) {
    return {options.encoding, options.columns, options.quotes_span_lines};
  }

  // If there are no classes yet, this file's become them.
  static Dataset rows_of(const Shards& path, const TextOptions& options, TextData& data) {
    TextSettings& settings = data.encoding.settings_;
    TextRowReader reader(data.encoding, /*with_targets=*/true);
    reader.read(path, dialect(options));
    if (reader.size() == 0)
      throw InputError(path.string(), " has no row with ", settings.has_answers() ? "an answer" : "a label");
    if (reader.empty_texts == reader.size())
      throw InputError(path.string(), ": the column ", in_quotes(settings.text_column), " has no text");
    if (reader.empty_texts > 0)
      warn(c10::str(path.string(), " has ", counted(reader.empty_texts, "row"), " with a label and no text"));
    if (settings.has_classes() && settings.classes.empty()) settings.classes = reader.classes();
    if (settings.classes.size() == 1)
      throw InputError(path.string(), ": every row has the label ", in_quotes(settings.classes[0]));
    if (reader.cut_rows > 0) {
      data.notes.push_back(c10::str(std::filesystem::path(path.string()).filename().string(), " has ",
                                    counted(reader.cut_rows, "text"), " cut to max_length, which is ",
                                    settings.max_length, " tokens"));
    }
    return reader.take().rows;
  }
};

}  // namespace detail

Tokenizer Tokenizer::load(const std::filesystem::path& path) {
  return detail::from_tokenizer_file(path, [](const std::string& json) { return Tokenizer(json); });
}

TextData read_text(const Shards& path, const TextOptions& options, const TextEncoding* fitted) {
  using detail::TextLoader;
  TextOptions own = options;
  if (!own.validation_path.empty()) own.validation = 0;
  if (!own.test_path.empty()) own.test = 0;
  if (!(own.validation >= 0 && own.test >= 0)) throw InputError("validation and test must not be below 0");
  if (own.validation + own.test >= 1) throw InputError("validation and test leave nothing to train on");
  TextData data{{}, {}, {}, fitted != nullptr ? *fitted : TextLoader::new_encoding(own), {}};
  const bool is_running = data.encoding.settings().task == TextTask::next_token;
  (is_running ? TextLoader::read_running : TextLoader::read_rows)(path, own, data);
  return data;
}

}  // namespace kindling
