#include <kindling/engine/data/text/text_encoding.hpp>

#include <algorithm>

#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/tensor.h>
#include <nlohmann/json.hpp>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/detail/ignored_label.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/table/detail/cells.hpp>
#include <kindling/engine/data/table/detail/labels.hpp>
#include <kindling/engine/data/table/table.hpp>
#include <kindling/engine/data/text/detail/text_files.hpp>
#include <kindling/engine/device/host.hpp>

namespace kindling {

using detail::TextDialect;
using detail::TextFormat;

// NOLINTNEXTLINE: the library's macro.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TextSettings, tokenizer, text_column, target_column, id_columns, encoding,
                                   max_length, classes, is_tokenizer_exact, columns, quotes_span_lines)

namespace {

constexpr int64_t texts_per_chunk = 4096;

}  // namespace

// Rows of tokens, while they are gathered.
class TextEncoding::Rows {
 public:
  explicit Rows(const TextEncoding& reader) : width_(reader.settings_.max_length), padding_(reader.padding()) {}

  void add(std::span<const int32_t> ids) {
    // A split makes a copy, and a language model has three such columns.
    constexpr int64_t bytes_per_position = 32;
    if ((std::ssize(ids_) + width_) * bytes_per_position > max_bytes_)
      throw InputError("the padded rows would not fit in memory; lower max_length, or take less text");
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
  int64_t max_bytes_ = detail::usable_memory();
  TokenIds ids_;
  std::vector<int32_t> lengths_;
};

TextEncoding::TextEncoding(TextSettings settings)
    : settings_(std::move(settings)),
      tokenizer_(settings_.tokenizer,
                 settings_.is_tokenizer_exact ? Tokenizer::Reading::exact : Tokenizer::Reading::lenient) {
  const int64_t least = std::max<int64_t>(2, std::ssize(tokenizer_.prefix) + std::ssize(tokenizer_.suffix) + 1);
  if (settings_.max_length < least) throw InputError("this tokenizer needs a max_length of at least ", least);
  set_classes(settings_.classes);
}

TextEncoding TextEncoding::from_json(const nlohmann::json& saved) {
  nlohmann::json whole = saved;
  whole.emplace("is_tokenizer_exact", false);
  whole.emplace("quotes_span_lines", false);
  whole.emplace("columns", nlohmann::json::array());
  auto settings = whole.get<TextSettings>();
  const auto& cases = detail::label_case_names;
  settings.label_case =
      static_cast<LabelCase>(std::ranges::find(cases, saved.value("label_case", "keep")) - cases.begin());
  if (const auto missing = saved.value("missing", nlohmann::json::array()); !missing.is_null())
    settings.missing = missing.get<std::vector<std::string>>();
  if (saved.contains("padding")) settings.padding = saved["padding"].get<int32_t>();
  return TextEncoding(std::move(settings));
}

nlohmann::json TextEncoding::to_json() const {
  nlohmann::json saved = settings_;
  if (settings_.padding) saved["padding"] = *settings_.padding;
  saved["label_case"] = detail::label_case_names.at(static_cast<size_t>(settings_.label_case));
  saved["missing"] = settings_.missing ? nlohmann::json(*settings_.missing) : nlohmann::json();
  return saved;
}

std::vector<std::string> TextEncoding::classes_among(const std::map<std::string, int64_t>& labels,
                                                     const std::filesystem::path& path) const {
  std::vector<std::string> texts;
  texts.reserve(labels.size());
  for (const auto& each : labels) texts.push_back(each.first);
  std::ranges::sort(texts, {}, [&](const std::string& label) { return labels.at(label); });
  if (const auto doubt = detail::find_case_doubt(texts, settings_.label_case))
    throw InputError(path.string(), ": line ", labels.at(texts[doubt->place]), ": ", doubt->fault);
  const std::vector<size_t> firsts = detail::first_spellings(texts, settings_.label_case);
  std::vector<std::string> classes;
  for (const size_t i : detail::class_order(texts, '.', settings_.label_case)) {
    if (firsts[i] == i) classes.push_back(texts[i]);
  }
  return classes;
}

void TextEncoding::set_classes(std::vector<std::string> classes) {
  settings_.classes = std::move(classes);
  for (const std::string& label : settings_.classes)
    class_numbers_.emplace(detail::label_key(label, settings_.label_case), class_numbers_.size());
}

int64_t TextEncoding::class_of(const std::string& label, const std::filesystem::path& path, int64_t line) const {
  if (const auto found = class_numbers_.find(detail::label_key(label, settings_.label_case));
      found != class_numbers_.end())
    return found->second;
  throw InputError(path.string(), ": line ", line, ": the label ", detail::in_quotes(label),
                   " is not among the training data's: ", detail::short_list(settings_.classes));
}

void TextEncoding::add_text(std::string_view text, Rows& rows) const {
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

void TextEncoding::read_labelled(const std::filesystem::path& path, const TextDialect& dialect,
                                 const std::function<void(const std::string&, std::string, int64_t)>& take) const {
  const detail::MissingWords is_missing(settings_.missing.value_or(TableOptions().missing));
  int64_t unlabelled = 0;
  std::string doubt;
  bool has_words = false;
  const auto take_row = [&](const std::vector<std::string>& cells, int64_t line) {
    const std::string_view cell = detail::trim_cell(cells[1]);
    if (is_missing(cell)) {
      if (!cell.empty() && !settings_.missing && doubt.empty())
        doubt = c10::str("line ", line, ": ", detail::marker_fault(cell));
      ++unlabelled;
      return;
    }
    has_words = has_words || !detail::is_number(cell);
    take(cells[0], std::string(detail::as_label(cell)), line);
  };
  detail::read_text_rows(path, detail::text_format_of(path, TextFormat::table), dialect,
                         {settings_.text_column, settings_.target_column},
                         /*required=*/2, take_row);
  if (has_words && !doubt.empty()) throw InputError(path.string(), ": ", doubt);
  if (unlabelled > 0)
    warn(c10::str(path.string(), ": left out ", detail::counted(unlabelled, "row"), " with no label"));
}

Dataset TextEncoding::fit_labelled(const std::filesystem::path& path, const TextDialect& dialect,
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
    throw InputError(path.string(), ": the column ", detail::in_quotes(settings_.text_column), " has no text");
  if (empty_texts > 0)
    warn(c10::str(path.string(), " has ", detail::counted(empty_texts, "row"), " with a label and no text"));
  if (settings_.classes.empty()) set_classes(classes_among(distinct, path));
  if (settings_.classes.size() < 2)
    throw InputError(path.string(), ": every row has the label ", detail::in_quotes(settings_.classes[0]));
  std::vector<int64_t> targets;
  targets.reserve(labels_and_lines.size());
  for (const auto& [label, line] : labels_and_lines) targets.push_back(class_of(label, path, line));
  if (rows.cut > 0) {
    notes.push_back(c10::str(path.filename().string(), " has ", detail::counted(rows.cut, "text"),
                             " cut to max_length, which is ", settings_.max_length, " tokens"));
  }
  Dataset result = rows.take();
  result.add({"target", at::tensor(targets)});
  return result;
}

TokenIds TextEncoding::tokens_of(const std::filesystem::path& path, const TextDialect& dialect) const {
  TokenIds tokens;
  const TextFormat format =
      detail::text_format_of(path, dialect.columns.empty() ? TextFormat::plain : TextFormat::table);
  if (format == TextFormat::plain) {
    tokenizer_.encode(detail::read_plain_text(path, dialect.encoding), tokens);
    return tokens;
  }
  detail::read_text_rows(
      path, format, dialect, {settings_.text_column}, /*required=*/1, [&](const auto& cells, int64_t) {
        tokenizer_.encode(cells[0], tokens);
        tokenizer_.end_of_text ? tokens.push_back(*tokenizer_.end_of_text) : tokenizer_.encode("\n", tokens);
      });
  return tokens;
}

Dataset TextEncoding::windows(std::span<const int32_t> tokens, const std::filesystem::path& origin) const {
  if (tokens.size() < 2) throw InputError(origin.string(), ": there is too little text to predict a next token");
  // A row's last token begins the next row, so that each token but the very first is predicted once.
  Rows rows(*this);
  const auto width = static_cast<size_t>(settings_.max_length);
  for (size_t first = 0; first + 1 < tokens.size(); first += width - 1)
    rows.add(tokens.subspan(first, std::min(width, tokens.size() - first)));
  Dataset result = rows.take();
  const at::Tensor labels = result["input"].values.where(result[mask].values, detail::ignored_label);
  result.add({"target", at::constant_pad_nd(labels.slice(1, 1), {0, 1}, detail::ignored_label), at::kLong});
  return result;
}

std::vector<std::string> TextEncoding::id_columns_in(const std::filesystem::path& path) const {
  if (detail::text_format_of(path, TextFormat::plain) == TextFormat::plain) return {};
  return settings_.id_columns;
}

void TextEncoding::read(const std::filesystem::path& path, const TableReadOptions& options,
                        const std::function<void(const TableChunk&)>& take) const {
  const TextDialect dialect{options.encoding.empty() ? settings_.encoding : options.encoding, settings_.columns,
                            settings_.quotes_span_lines};
  if (options.with_targets && !classifies()) return take({windows(tokens_of(path, dialect), path)});

  Rows rows(*this);
  std::vector<int64_t> targets;
  std::vector<std::string> columns = options.with_targets ? std::vector<std::string>() : id_columns_in(path);
  TableChunk chunk{{}, std::vector<std::vector<std::string>>(columns.size())};
  const auto hand_on = [&](int64_t at_least) {
    if (rows.size() < at_least) return;
    chunk.rows = rows.take();
    if (options.with_targets) chunk.rows.add({"target", at::tensor(std::exchange(targets, {}))});
    take(chunk);
    for (auto& ids : chunk.ids) ids.clear();
  };
  if (options.with_targets) {
    read_labelled(path, dialect, [&](const std::string& text, const std::string& label, int64_t line) {
      add_text(text, rows);
      targets.push_back(class_of(label, path, line));
      hand_on(texts_per_chunk);
    });
  } else {
    columns.insert(columns.begin(), settings_.text_column);
    detail::read_text_rows(path, detail::text_format_of(path, TextFormat::plain), dialect, columns,
                           /*required=*/1, [&](const auto& cells, int64_t /*line*/) {
                             add_text(cells[0], rows);
                             for (size_t i = 1; i < cells.size(); ++i) chunk.ids[i - 1].push_back(cells[i]);
                             hand_on(texts_per_chunk);
                           });
  }
  hand_on(1);
}

Dataset TextEncoding::encode(const std::vector<std::string>& texts) const {
  Rows rows(*this);
  for (const std::string& text : texts) add_text(text, rows);
  return texts.empty() ? Dataset() : rows.take();
}

}  // namespace kindling
