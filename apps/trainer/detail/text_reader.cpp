#include <kindling/apps/trainer/detail/text_reader.hpp>

#include <algorithm>

#include <ATen/ops/arange.h>
#include <ATen/ops/tensor.h>
#include <nlohmann/json.hpp>

#include <kindling/apps/trainer/detail/array_reader.hpp>
#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/detail/ignored_label.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/table/detail/cells.hpp>
#include <kindling/engine/data/table/detail/labels.hpp>
#include <kindling/engine/data/table/table.hpp>
#include <kindling/engine/device/host.hpp>

namespace kindling::trainer::detail {

using kindling::detail::TokenIds;
using kindling::detail::Tokenizer;

// NOLINTNEXTLINE: the library's macro.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TextSettings, tokenizer, text_column, target_column, id_columns, encoding,
                                   max_length, classes, is_tokenizer_exact, columns)

namespace {

constexpr int64_t rows_per_chunk = 4096;

}  // namespace

// Rows of tokens, while they are gathered.
class TextReader::Rows {
 public:
  explicit Rows(const TextReader& reader) : width_(reader.settings_.max_length), padding_(reader.padding()) {}

  void add(std::span<const int32_t> ids) {
    // A split makes a copy, and a language model has three such columns.
    constexpr int64_t bytes_per_position = 32;
    if ((std::ssize(ids_) + width_) * bytes_per_position > max_bytes_)
      throw InputError("the padded rows would not fit in memory; lower data.max_length, or take less text");
    ids_.insert(ids_.end(), ids.begin(), ids.end());
    lengths_.push_back(std::max<int32_t>(1, static_cast<int32_t>(ids.size())));  // Attention needs something to see.
    ids_.resize(lengths_.size() * width_, padding_);
  }

  [[nodiscard]] int64_t size() const { return std::ssize(lengths_); }

  [[nodiscard]] Dataset take() {
    const at::Tensor ids = at::tensor(std::exchange(ids_, {})).view({-1, width_});
    const at::Tensor is_text = at::arange(width_, at::kInt).lt(at::tensor(std::exchange(lengths_, {})).unsqueeze(1));
    return {{"input", ids, at::kLong},
            {mask, is_text, at::kLong},
            {"token_type_ids", is_text.new_zeros(is_text.sizes()), at::kLong}};
  }

  /// The texts that were longer than a row.
  int64_t cut = 0;

 private:
  int64_t width_;
  int32_t padding_;
  int64_t max_bytes_ = kindling::detail::usable_memory();
  TokenIds ids_;
  std::vector<int32_t> lengths_;
};

TextReader::TextReader(TextSettings settings)
    : settings_(std::move(settings)),
      tokenizer_(settings_.tokenizer,
                 settings_.is_tokenizer_exact ? Tokenizer::Reading::exact : Tokenizer::Reading::lenient) {
  const int64_t least = std::max<int64_t>(2, std::ssize(tokenizer_.prefix) + std::ssize(tokenizer_.suffix) + 1);
  if (settings_.max_length < least) throw InputError("this tokenizer needs a max_length of at least ", least);
  set_classes(settings_.classes);
}

std::shared_ptr<const InputReader> TextReader::from_json(const nlohmann::json& saved) {
  nlohmann::json whole = saved;
  whole.emplace("is_tokenizer_exact", false);
  whole.emplace("columns", nlohmann::json::array());
  auto settings = whole.get<TextSettings>();
  const auto& cases = kindling::detail::label_case_names;
  settings.label_case =
      static_cast<LabelCase>(std::ranges::find(cases, saved.value("label_case", "keep")) - cases.begin());
  if (const auto missing = saved.value("missing", nlohmann::json::array()); !missing.is_null())
    settings.missing = missing.get<std::vector<std::string>>();
  if (saved.contains("padding")) settings.padding = saved["padding"].get<int32_t>();
  return std::make_shared<TextReader>(std::move(settings));
}

nlohmann::json TextReader::save() const {
  nlohmann::json saved = settings_;
  if (settings_.padding) saved["padding"] = *settings_.padding;
  saved["label_case"] = kindling::detail::label_case_names.at(static_cast<size_t>(settings_.label_case));
  saved["missing"] = settings_.missing ? nlohmann::json(*settings_.missing) : nlohmann::json();
  return saved;
}

std::vector<std::string> TextReader::classes_among(const std::map<std::string, int64_t>& labels,
                                                   const std::filesystem::path& path) const {
  std::vector<std::string> texts;
  texts.reserve(labels.size());
  for (const auto& each : labels) texts.push_back(each.first);
  std::ranges::sort(texts, {}, [&](const std::string& label) { return labels.at(label); });
  if (const auto doubt = kindling::detail::find_case_doubt(texts, settings_.label_case))
    throw InputError(path.string(), ": line ", labels.at(texts[doubt->place]), ": ", doubt->fault);
  const std::vector<size_t> firsts = kindling::detail::first_spellings(texts, settings_.label_case);
  std::vector<std::string> classes;
  for (const size_t i : kindling::detail::class_order(texts, '.', settings_.label_case)) {
    if (firsts[i] == i) classes.push_back(texts[i]);
  }
  return classes;
}

void TextReader::set_classes(std::vector<std::string> classes) {
  settings_.classes = std::move(classes);
  for (const std::string& label : settings_.classes)
    class_numbers_.emplace(kindling::detail::label_key(label, settings_.label_case), class_numbers_.size());
}

int64_t TextReader::class_of(const std::string& label, const std::filesystem::path& path, int64_t line) const {
  if (const auto found = class_numbers_.find(kindling::detail::label_key(label, settings_.label_case));
      found != class_numbers_.end())
    return found->second;
  throw InputError(path.string(), ": line ", line, ": the label ", kindling::detail::in_quotes(label),
                   " is not among the training data's: ", kindling::detail::short_list(settings_.classes));
}

void TextReader::add_text(std::string_view text, Rows& rows) const {
  TokenIds ids = classifies() ? tokenizer_.prefix : TokenIds();
  tokenizer_.encode(text, ids);
  const int64_t excess = std::ssize(ids) + (classifies() ? std::ssize(tokenizer_.suffix) : 0) - settings_.max_length;
  if (excess > 0) {
    // A text that is to be continued keeps its end.
    classifies() ? ids.erase(ids.end() - excess, ids.end()) : ids.erase(ids.begin(), ids.begin() + excess);
    ++rows.cut;
  }
  if (classifies()) ids.insert(ids.end(), tokenizer_.suffix.begin(), tokenizer_.suffix.end());
  rows.add(ids);
}

void TextReader::read_labelled(const std::filesystem::path& path, const TextDialect& dialect,
                               const std::function<void(const std::string&, std::string, int64_t)>& take) const {
  const kindling::detail::MissingWords is_missing(settings_.missing.value_or(TableOptions().missing));
  int64_t unlabelled = 0;
  std::string doubt;
  bool has_words = false;
  const auto take_row = [&](const std::vector<std::string>& cells, int64_t line) {
    const std::string_view cell = kindling::detail::trim_cell(cells[1]);
    if (is_missing(cell)) {
      if (!cell.empty() && !settings_.missing && doubt.empty())
        doubt = c10::str("line ", line, ": ", kindling::detail::marker_fault(cell));
      ++unlabelled;
      return;
    }
    has_words = has_words || !kindling::detail::is_number(cell);
    take(cells[0], std::string(kindling::detail::as_label(cell)), line);
  };
  read_text_rows(path, text_format_of(path, TextFormat::table), dialect,
                 {settings_.text_column, settings_.target_column},
                 /*required=*/2, take_row);
  if (has_words && !doubt.empty()) throw InputError(path.string(), ": ", doubt);
  if (unlabelled > 0)
    warn(c10::str(path.string(), ": left out ", kindling::detail::counted(unlabelled, "row"), " with no label"));
}

Dataset TextReader::fit_labelled(const std::filesystem::path& path, const TextDialect& dialect,
                                 std::vector<std::string>& notes) {
  Rows rows(*this);
  std::vector<std::pair<std::string, int64_t>> labels_and_lines;
  std::map<std::string, int64_t> distinct;
  int64_t empty_texts = 0;
  read_labelled(path, dialect, [&](const std::string& text, std::string label, int64_t line) {
    add_text(text, rows);
    empty_texts += text.empty() ? 1 : 0;
    distinct.insert(labels_and_lines.emplace_back(std::move(label), line));
  });
  if (rows.size() == 0) throw InputError(path.string(), " has no row with a label");
  if (empty_texts == rows.size())
    throw InputError(path.string(), ": the column ", kindling::detail::in_quotes(settings_.text_column),
                     " has no text");
  if (empty_texts > 0)
    warn(c10::str(path.string(), " has ", kindling::detail::counted(empty_texts, "row"), " with a label and no text"));
  if (settings_.classes.empty()) set_classes(classes_among(distinct, path));
  if (settings_.classes.size() < 2)
    throw InputError(path.string(), ": every row has the label ", kindling::detail::in_quotes(settings_.classes[0]));
  std::vector<int64_t> targets;
  targets.reserve(labels_and_lines.size());
  for (const auto& [label, line] : labels_and_lines) targets.push_back(class_of(label, path, line));
  if (rows.cut > 0) {
    notes.push_back(c10::str(path.filename().string(), " has ", kindling::detail::counted(rows.cut, "text"),
                             " cut to max_length, which is ", settings_.max_length, " tokens"));
  }
  Dataset result = rows.take();
  result.add({"target", at::tensor(targets)});
  return result;
}

TokenIds TextReader::tokens_of(const std::filesystem::path& path, const TextDialect& dialect) const {
  TokenIds tokens;
  const TextFormat format = text_format_of(path, dialect.columns.empty() ? TextFormat::plain : TextFormat::table);
  if (format == TextFormat::plain) {
    tokenizer_.encode(read_plain_text(path, dialect.encoding), tokens);
    return tokens;
  }
  read_text_rows(path, format, dialect, {settings_.text_column}, /*required=*/1, [&](const auto& cells, int64_t) {
    tokenizer_.encode(cells[0], tokens);
    tokenizer_.end_of_text ? tokens.push_back(*tokenizer_.end_of_text) : tokenizer_.encode("\n", tokens);
  });
  return tokens;
}

Dataset TextReader::windows(std::span<const int32_t> tokens, const std::filesystem::path& origin) const {
  if (tokens.size() < 2) throw InputError(origin.string(), ": there is too little text to predict a next token");
  // A row's last token begins the next row, so that each token but the very first is predicted once.
  Rows rows(*this);
  const auto width = static_cast<size_t>(settings_.max_length);
  for (size_t first = 0; first + 1 < tokens.size(); first += width - 1)
    rows.add(tokens.subspan(first, std::min(width, tokens.size() - first)));
  Dataset result = rows.take();
  result.add({"target", result["input"].values.where(result[mask].values, kindling::detail::ignored_label), at::kLong});
  return result;
}

std::vector<std::string> TextReader::id_names(const Input& input) const {
  return text_format_of(input.path, TextFormat::plain) == TextFormat::plain ? std::vector<std::string>()
                                                                            : settings_.id_columns;
}

void TextReader::read(const Input& input, const std::function<void(const InputChunk&)>& take) const {
  if (!input.target_path.empty())
    throw InputError(input.target_path.string(), ": the targets of text are in the same file");
  const TextDialect dialect{input.encoding.empty() ? settings_.encoding : input.encoding, settings_.columns};
  if (input.with_targets && !classifies())
    return hand_on_in_chunks(windows(tokens_of(input.path, dialect), input.path), take);
  Rows rows(*this);
  std::vector<int64_t> targets;
  std::vector<std::string> columns = input.with_targets ? std::vector<std::string>() : id_names(input);
  InputChunk chunk{{}, std::vector<std::vector<std::string>>(columns.size())};
  const auto hand_on = [&](int64_t at_least) {
    if (rows.size() < at_least) return;
    chunk.rows = rows.take();
    if (input.with_targets) chunk.rows.add({"target", at::tensor(std::exchange(targets, {}))});
    take(chunk);
    for (auto& ids : chunk.ids) ids.clear();
  };
  if (input.with_targets) {
    read_labelled(input.path, dialect, [&](const std::string& text, const std::string& label, int64_t line) {
      add_text(text, rows);
      targets.push_back(class_of(label, input.path, line));
      hand_on(rows_per_chunk);
    });
  } else {
    columns.insert(columns.begin(), settings_.text_column);
    read_text_rows(input.path, text_format_of(input.path, TextFormat::plain), dialect, columns,
                   /*required=*/1, [&](const auto& cells, int64_t /*line*/) {
                     add_text(cells[0], rows);
                     for (size_t i = 1; i < cells.size(); ++i) chunk.ids[i - 1].push_back(cells[i]);
                     hand_on(rows_per_chunk);
                   });
  }
  hand_on(1);
}

Dataset TextReader::encode(const std::vector<TableRecord>& records) const {
  Rows rows(*this);
  for (const TableRecord& record : records) {
    const auto cell = record.find(settings_.text_column);
    const auto* text = cell == record.end() ? nullptr : std::get_if<std::string>(&cell->second);
    if (text == nullptr)
      throw InputError("record ", rows.size(), " (counting from 0) has no text under \"", settings_.text_column, '"');
    add_text(*text, rows);
  }
  return records.empty() ? Dataset() : rows.take();
}

}  // namespace kindling::trainer::detail
