#include <kindling/engine/data/text/text_encoding.hpp>

#include <algorithm>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/table/detail/labels.hpp>
#include <kindling/engine/data/text/tasks/detail/row_reader.hpp>
#include <kindling/engine/data/text/tasks/detail/running_text.hpp>

namespace kindling {

// NOLINTBEGIN: the library's macros.
namespace detail {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ChatSettings, source, tokens, now)
}
NLOHMANN_JSON_SERIALIZE_ENUM(TextTask, {{TextTask::next_token, "next_token"},
                                        {TextTask::label, "label"},
                                        {TextTask::number, "number"},
                                        {TextTask::tags, "tags"},
                                        {TextTask::answer, "answer"},
                                        {TextTask::decoder_answer, "decoder_answer"},
                                        {TextTask::chat, "chat"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(TextSettings, tokenizer, task, text_column, pair_column, target_column,
                                                id_columns, encoding, max_length, classes, tag_names, end_token, chat,
                                                is_tokenizer_exact, columns, quotes_span_lines)
// NOLINTEND

namespace {

constexpr int64_t texts_per_chunk = 4096;

void require_pair_template(const std::vector<Tokenizer::Piece>& pieces) {
  using Piece = Tokenizer::Piece;
  const auto is_there_once = [&](int32_t text) { return std::ranges::count(pieces, text, &Piece::id) == 1; };
  if (!is_there_once(Tokenizer::first_text) || !is_there_once(Tokenizer::second_text) ||
      !std::ranges::is_sorted(pieces, {}, &Piece::type_id) || pieces.front().type_id < 0 || pieces.back().type_id > 1)
    throw InputError("for pairs, the tokenizer's template must have both texts once, and the type ids 0 and then 1");
}

}  // namespace

TextEncoding::TextEncoding(TextSettings settings)
    : settings_(std::move(settings)),
      tokenizer_(settings_.tokenizer,
                 settings_.is_tokenizer_exact ? Tokenizer::Reading::exact : Tokenizer::Reading::lenient) {
  int64_t least = std::max<int64_t>(2, std::ssize(tokenizer_.prefix) + std::ssize(tokenizer_.suffix) + 1);
  if (!settings_.pair_column.empty()) {
    if (settings_.task != TextTask::label && settings_.task != TextTask::number)
      throw InputError("a pair of texts needs a label or a number as its target");
    require_pair_template(tokenizer_.pair);
    least = std::ssize(tokenizer_.pair);
  }
  if (settings_.max_length < least) throw InputError("this tokenizer needs a max_length of at least ", least);
}

TextEncoding TextEncoding::from_json(const nlohmann::json& saved) {
  nlohmann::json whole = saved;
  whole.emplace("is_tokenizer_exact", false);
  whole.emplace("task", saved.at("target_column").get<std::string>().empty() ? TextTask::next_token : TextTask::label);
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

std::vector<std::string> TextEncoding::id_columns_in(const Shards& path) const {
  using detail::TextFormat;
  const bool is_plain =
      settings_.pair_column.empty() && text_format_of(detail::ShardList(path), TextFormat::plain) == TextFormat::plain;
  std::vector<std::string> names = is_plain ? std::vector<std::string>() : settings_.id_columns;
  if (settings_.task == TextTask::tags) names.insert(names.end(), {"row", "word"});
  return names;
}

void TextEncoding::read(const Shards& path, const TableReadOptions& options,
                        const std::function<void(const TableChunk&)>& take) const {
  const detail::TextDialect dialect{options.encoding.empty() ? settings_.encoding : options.encoding, settings_.columns,
                                    settings_.quotes_span_lines};
  if (options.with_targets && settings_.task == TextTask::next_token)
    return take({detail::RunningText(*this, path, dialect).windows()});
  detail::TextRowReader reader(*this, options.with_targets);
  reader.read(path, dialect, [&] {
    if (reader.size() >= texts_per_chunk) take(reader.take());
  });
  if (reader.size() > 0) take(reader.take());
}

Dataset TextEncoding::encode(const std::vector<std::string>& texts, const std::vector<std::string>& pairs) const {
  if (pairs.size() != (settings_.pair_column.empty() ? 0 : texts.size()))
    throw InputError("this encoding takes ", settings_.pair_column.empty() ? "no pairs" : "a pair for each text");
  detail::TextRowReader reader(*this, /*with_targets=*/false);
  for (size_t i = 0; i < texts.size(); ++i)
    reader.add(pairs.empty() ? std::vector{texts[i]} : std::vector{texts[i], pairs[i]}, 0);
  return reader.size() == 0 ? Dataset() : reader.take().rows;
}

}  // namespace kindling
