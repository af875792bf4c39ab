#include <kindling/apps/trainer/sources/text_source.hpp>

#include <c10/util/accumulate.h>
#include <nlohmann/json.hpp>

#include <kindling/apps/trainer/sources/table_source.hpp>
#include <kindling/apps/trainer/sources/text_reader.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/text/text.hpp>

namespace kindling::trainer::detail {
namespace {

// The trainer shifts next-token targets itself.
Dataset with_unshifted_targets(const Dataset& rows) {
  if (kindling::detail::find_named(rows, "labels") == nullptr) return rows;
  Dataset result;
  for (Column column : rows) {
    if (column.name == "target") continue;
    if (column.name == "labels") column.name = "target";
    result.add(std::move(column));
  }
  return result;
}

// The keys name the columns, and the loss and the model decide the rest.
TextTask task_for(TextTask named, const DataRequest& request) {
  if (named == TextTask::label) {
    const bool has_one_output = request.model && request.model->prediction_shape &&
                                c10::multiply_integers(*request.model->prediction_shape) == 1;
    return (request.kind ? request.kind == TaskKind::regression : has_one_output) ? TextTask::number : named;
  }
  if (request.kind && request.kind != TaskKind::multiclass) {
    throw InputError(named == TextTask::next_token
                         ? R"(next-token prediction takes the loss cross_entropy; to classify the texts, set "target")"
                         : "this task takes the loss cross_entropy");
  }
  const bool has_decoder = request.model && request.model->reads_target;
  if (has_decoder && named == TextTask::chat)
    throw InputError(R"(a chat needs a causal model; for an encoder-decoder, set "prompt" and "answer")");
  return has_decoder && named == TextTask::answer ? TextTask::decoder_answer : named;
}

int64_t max_length_for(int64_t wanted, TextTask task, const DataRequest& request) {
  int64_t usual = task == TextTask::tags ? 512 : 1024;
  if (task == TextTask::next_token || task == TextTask::label || task == TextTask::number)
    usual = TextOptions().max_length;
  const int64_t limit = request.model ? request.model->max_length : 0;
  if (limit > 0 && wanted > limit)
    throw InputError("max_length is ", wanted, ", but the model takes at most ", limit, " tokens");
  if (wanted > 0) return wanted;
  return limit > 0 && (request.model->has_fixed_length || limit < usual) ? limit : usual;
}

void require_more_than_two_values(const at::Tensor& numbers) {
  if (!numbers.eq(numbers.min()).logical_or(numbers.eq(numbers.max())).all().item<bool>()) return;
  throw InputError("the model has one output, and the target two values; for one logit, set the loss to bce, ",
                   "and for a quantity to mse");
}

void describe_targets(const TextEncoding& encoding, const DataRequest& request, Data& data) {
  const TextSettings& settings = encoding.settings();
  data.targets = {{settings.target_column}, settings.classes};
  if (settings.task == TextTask::number) {
    if (!request.kind && !request.stored) require_more_than_two_values(data.train.rows["target"].values);
    data.kind = TaskKind::regression;
  } else if (settings.has_classes()) {
    data.classes = std::ssize(settings.classes);
  } else {
    const Tokenizer& tokenizer = encoding.tokenizer();
    data.kind = TaskKind::multiclass;
    data.targets = {.is_next_token = settings.task != TextTask::decoder_answer};
    for (int32_t id = 0; id < tokenizer.size && !settings.has_answers(); ++id)
      data.targets.classes.push_back(tokenizer.decode(id));
    // A model's vocabulary is often rounded up.
    const auto& scores = request.model ? request.model->prediction_shape : std::nullopt;
    data.classes = scores && scores->size() == 2 && scores->back() > 1 ? scores->back() : tokenizer.size;
  }
}

// `options.max_length` is 0 if the config leaves it open.
Data load_text(const Shards& path, TextOptions options, const DataRequest& request) {
  options.task = task_for(options.task.value(), request);
  const auto* stored = dynamic_cast<const TextReader*>(request.stored.get());
  if (stored == nullptr) options.max_length = max_length_for(options.max_length, *options.task, request);
  if (request.model) options.pad_token_id = request.model->padding;
  if (request.model && options.task == TextTask::tags) options.tag_names = request.model->labels;
  options.seed = request.seed;
  const TextData text = read_text(path, options, stored != nullptr ? &stored->encoding : nullptr);

  const auto table_of = [&](const Dataset& rows, const Shards& own) {
    const std::string origin = (own.empty() ? path : own).string();
    return Table{with_unshifted_targets(rows), origin, origin};
  };
  Data data{.train = table_of(text.train, path),
            .reader = std::make_shared<TextReader>(text.encoding),
            .notes = text.notes,
            .mask = TextEncoding::mask};
  if (text.validation.rows() > 0) data.validation.table = table_of(text.validation, options.validation_path);
  if (text.test.rows() > 0) data.test.table = table_of(text.test, options.test_path);
  describe_targets(text.encoding, request, data);
  return data;
}

struct ColumnKeys {
  explicit ColumnKeys(Section& section)
      : texts(section.names("text", "The column with the text or the words, or two columns for pairs of texts.",
                            {"text"})) {
    const auto column = [&](const char* key, const char* summary) {
      return section.optional<std::string>(key, summary).value_or("");
    };
    target =
        column("target", "The column with a label or a number. If no key names what to learn, that is the next token.");
    tags = column("tags", "The column with a tag for each word.");
    prompt = column("prompt", "The column with the prompts.");
    answer = column("answer", "The column with their answers, which alone count in the loss.");
    messages = column("messages", "The column with the chats, of which the assistant's turns count in the loss.");
  }

  [[nodiscard]] TextOptions applied_to(TextOptions options) const {
    if (std::ranges::count_if(std::array{&target, &tags, &answer, &messages},
                              [](auto* each) { return !each->empty(); }) > 1)
      throw InputError(R"(only one of "target", "tags", "answer" and "messages" can be set)");
    if (prompt.empty() != answer.empty()) throw InputError(R"("prompt" and "answer" must be set together)");
    if (texts.empty() || texts.size() > 2) throw InputError(R"("text" must name one column, or two for pairs)");
    if (!(prompt + messages).empty() && texts != std::vector<std::string>{"text"})
      throw InputError(R"("text" cannot go with "prompt" or "messages")");
    options.text = (prompt + messages).empty() ? texts.front() : prompt + messages;
    options.text_pair = texts.size() > 1 ? texts.back() : "";
    options.target = target + tags + answer;
    options.task = target.empty() ? TextTask::next_token : TextTask::label;
    if (!tags.empty()) options.task = TextTask::tags;
    if (!answer.empty()) options.task = TextTask::answer;
    if (!messages.empty()) options.task = TextTask::chat;
    return options;
  }

  std::vector<std::string> texts;
  std::string target;
  std::string tags;
  std::string prompt;
  std::string answer;
  std::string messages;
};

void require_no_generation(const TextEncoding& encoding) {
  if (!encoding.settings().has_answers()) return;
  throw InputError("this run has learned to write answers, and Kindling generates no text; in Python, call ",
                   "kindling.load(run, model) and then model.generate");
}

DataFactory read_text_keys(Section& section) {
  const auto path = section.required<Shards>(
      "path",
      "A CSV, JSON Lines or plain text file, gzipped or not, or a Parquet file. Or a folder, glob or list of shards.");
  TextOptions options;
  options.tokenizer =
      section.required<std::filesystem::path>("tokenizer", "A Hugging Face tokenizer.json, or its folder.");
  options.pad_token = section.optional<std::string>(
      "pad_token", "The token that rows are padded with. By default the model's, or else the tokenizer's.");
  const ColumnKeys columns(section);
  options.id = section.names("id", "Columns that come back with the predictions.");
  options.max_length =
      section
          .integer_or_auto(
              "max_length",
              "The most tokens in a row. auto is 128, or 512 for tags and 1,024 for answers and chats, unless the "
              "model takes fewer or has a fixed length.",
              {.at_least = 2, .at_most = 1e6})
          .value_or(0);
  options.missing = section.optional<std::vector<std::string>>(
      "missing", "The labels that stand for none. By default NA, null and the like, which are an error among words.");
  options.label_case = label_case_key(section);
  options.encoding = encoding_key(section);
  options.columns = columns_key(section);
  options.quotes_span_lines = quotes_key(section);
  const auto held_out = [&](const char* key, double& share, Shards& own, const char* summary) {
    const auto file_keys = [&](Section& file) {
      own = file.required<Shards>("path", "A file or shards of the same kind.");
    };
    share = section.fraction_or_section(key, share, summary, file_keys).value_or(0);
  };
  held_out("validation", options.validation, options.validation_path,
           "The share of the text to validate on, 0 for none, or a file of its own.");
  held_out("test", options.test, options.test_path, "The same for text that is scored once, at the end.");
  return [=](const DataRequest& request) { return load_text(path, columns.applied_to(options), request); };
}

}  // namespace

nlohmann::json TextReader::save() const { return encoding.to_json(); }

void TextReader::read(const Input& input, const std::function<void(const InputChunk&)>& take) const {
  if (!input.target_path.empty())
    throw InputError(input.target_path.string(), ": the targets of text are in the same file");
  if (!input.with_targets) require_no_generation(encoding);
  encoding.read(input.shards(), {.with_targets = input.with_targets, .encoding = input.encoding},
                [&](const TableChunk& chunk) { take({with_unshifted_targets(chunk.rows), chunk.ids}); });
}

Dataset TextReader::encode(const std::vector<TableRecord>& records) const {
  require_no_generation(encoding);
  const auto texts_under = [&](const std::string& column) {
    std::vector<std::string> texts;
    for (size_t i = 0; i < records.size() && !column.empty(); ++i) {
      const auto cell = records[i].find(column);
      const auto* text = cell == records[i].end() ? nullptr : std::get_if<std::string>(&cell->second);
      if (text == nullptr) throw InputError("record ", i, " (counting from 0) has no text under \"", column, '"');
      texts.push_back(*text);
    }
    return texts;
  };
  return encoding.encode(texts_under(encoding.settings().text_column), texts_under(encoding.settings().pair_column));
}

void add_text_source(Registry& registry) {
  registry.data.add("text", "Text with labels, numbers, tags or answers, or chats, or text to continue.",
                    read_text_keys);
  registry.readers["text"] = [](const nlohmann::json& saved) {
    return std::make_shared<TextReader>(TextEncoding::from_json(saved));
  };
}

}  // namespace kindling::trainer::detail
