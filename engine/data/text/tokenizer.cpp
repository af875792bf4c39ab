#include <kindling/engine/data/text/tokenizer.hpp>

#include <algorithm>
#include <span>
#include <unordered_set>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/text/detail/added_tokens.hpp>
#include <kindling/engine/data/text/detail/pattern.hpp>
#include <kindling/engine/data/text/detail/pattern_syntax.hpp>
#include <kindling/engine/data/text/detail/subwords.hpp>
#include <kindling/engine/data/text/detail/tokenizer_file.hpp>
#include <kindling/engine/data/text/detail/unicode.hpp>

namespace kindling::detail {

// Cuts text into words.
struct PreTokenizer {
  std::optional<Pattern> pattern;
  /// Whether the text between the matches counts as words too.
  bool keeps_gaps = true;
  bool adds_space = false;
};

namespace {

constexpr int64_t max_tokens = 1 << 24;

using Normalizer = std::function<std::string(std::string_view)>;

[[noreturn]] void refuse_component(const char* role, const std::string& type) {
  throw InputError("the ", role, ' ', type, " is not supported; Kindling tokenizes with WordPiece and byte-level BPE");
}

void add_normalizers(const nlohmann::json& part, std::vector<Normalizer>& steps) {
  const std::string type = part.at("type");
  if (type == "BertNormalizer") {
    const bool lowers = part.at("lowercase");
    if (part.at("clean_text")) steps.emplace_back(without_controls);
    if (part.at("handle_chinese_chars")) steps.emplace_back(with_ideographs_apart);
    if (part.at("strip_accents").is_null() ? lowers : part.at("strip_accents").get<bool>())
      steps.emplace_back([](std::string_view text) { return without_marks(normal_form(text, "NFD"), /*all=*/false); });
    if (lowers) steps.emplace_back(lower_case);
  } else if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    steps.emplace_back([type](std::string_view text) { return normal_form(text, type); });
  } else if (type == "Lowercase") {
    steps.emplace_back(lower_case);
  } else if (type == "StripAccents") {
    steps.emplace_back([](std::string_view text) { return without_marks(text, /*all=*/true); });
  } else {
    refuse_component("normalizer", type);
  }
}

std::string split_expression(const nlohmann::json& pattern, bool is_exact) {
  const bool is_literal = !pattern.contains("Regex");
  const nlohmann::json& given = pattern.at(is_literal ? "String" : "Regex");
  const std::string text = given.is_object() ? given.at("pattern") : given;
  if (!is_exact) return "(*NOTEMPTY)" + (is_literal ? Pattern::literal(text) : text);
  if (is_literal) return Pattern::literal(text);
  const std::string syntax = given.is_object() ? given.at("syntax").get<std::string>() : "oniguruma";
  if (syntax != "oniguruma" && syntax != "fancy_regex") refuse_component("syntax", syntax);
  return translated_pattern(text, syntax == "oniguruma" ? PatternSyntax::oniguruma : PatternSyntax::fancy_regex);
}

PreTokenizer pre_tokenizer(const nlohmann::json& part, bool is_exact) {
  const std::string type = part.at("type");
  if (type == "BertPreTokenizer") return {Pattern(R"([\p{P}!-/:-@\[-`{-~]|[^\s\p{P}!-/:-@\[-`{-~]+)"), false};
  if (type == "WhitespaceSplit") return {Pattern(R"(\S+)"), false};
  if (type == "Whitespace") return {Pattern(c10::str('[', word_characters, "]+|[^\\s", word_characters, "]+")), false};
  if (type == "Digits") return {Pattern(part.value("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)")};
  if (type == "ByteLevel") {
    const Pattern words(R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)");
    return {part.value("use_regex", true) ? std::optional(words) : std::nullopt, true, part.at("add_prefix_space")};
  }
  if (type != "Split") refuse_component("pre-tokenizer", type);
  const std::string behavior = part.value("behavior", "Isolated");
  const bool keeps_matches_only = behavior == "Removed" && part.value("invert", false);
  if (behavior != "Isolated" && !keeps_matches_only) refuse_component("pre-tokenizer", "Split with " + behavior);
  return {Pattern(split_expression(part.at("pattern"), is_exact)), !keeps_matches_only};
}

int32_t token_id(const nlohmann::json& number) {
  const auto id = number.get<int64_t>();
  if (id < 0 || id >= max_tokens) throw InputError("the token id ", id, " is not between 0 and ", max_tokens - 1);
  return static_cast<int32_t>(id);
}

void add_special_tokens(const nlohmann::json& part, bool is_exact, TokenIds& prefix, TokenIds& suffix) {
  const std::string type = part.at("type");
  TokenIds before;
  if (type == "BertProcessing" || type == "RobertaProcessing") {
    before.push_back(token_id(part.at("cls").at(1)));
    suffix.push_back(token_id(part.at("sep").at(1)));
  } else if (type == "TemplateProcessing") {
    TokenIds* side = &before;
    for (const nlohmann::json& piece : part.at("single")) {
      if (piece.contains("Sequence") || piece.contains("seq")) {
        side = &suffix;
      } else if (is_exact || piece.contains("SpecialToken")) {
        const nlohmann::json& tokens =
            piece.contains("SpecialToken")
                ? part.at("special_tokens").at(piece.at("SpecialToken").at("id").get<std::string>())
                : piece;
        for (const nlohmann::json& id : tokens.at("ids")) side->push_back(token_id(id));
      }
    }
  } else if (type != "ByteLevel") {
    refuse_component("post-processor", type);
  }
  prefix.insert(prefix.begin(), before.begin(), before.end());
}

}  // namespace
}  // namespace kindling::detail

namespace kindling {

using namespace detail;

struct Tokenizer::Stages {
  [[nodiscard]] std::string normalized(std::string_view text) const {
    std::string result(text);
    for (const Normalizer& step : normalizers) result = step(result);
    return result;
  }

  void encode_words(std::string_view text, std::span<const PreTokenizer> steps, TokenIds& ids) const {
    if (steps.empty()) return encode_word(text, ids);
    const PreTokenizer& step = steps.front();
    const std::string spaced = step.adds_space && !text.starts_with(' ') ? ' ' + std::string(text) : "";
    if (!spaced.empty()) text = spaced;
    if (!step.pattern) return encode_words(text, steps.subspan(1), ids);
    step.pattern->split(text, [&](std::string_view piece, bool is_match) {
      if (is_match || step.keeps_gaps) encode_words(piece, steps.subspan(1), ids);
    });
  }

  void name_token(int32_t id, std::string text) {
    if (std::ssize(texts) <= id) texts.resize(id + 1);
    texts[id] = std::move(text);
  }

  Vocabulary read_model(const nlohmann::json& model, bool is_byte_level) {
    const std::string type = tokenizer_model_type(model);
    if (type != (is_byte_level ? "BPE" : "WordPiece"))
      refuse_component("model",
                       type + (is_byte_level ? " after ByteLevel" : (type == "BPE" ? " without ByteLevel" : "")));
    Vocabulary vocabulary;
    for (const auto& [token, id] : model.at("vocab").items())
      name_token(vocabulary[token] = token_id(id), is_byte_level ? bytes_of_token(token) : token);
    encode_word = is_byte_level ? byte_pairs(model, vocabulary) : word_piece(model, vocabulary);
    return vocabulary;
  }

  // `tokenizers` goes by their order, and not by the ids that they state.
  void read_added_tokens(const nlohmann::json& list, Vocabulary vocabulary, bool is_exact) {
    std::vector<AddedToken> raw;
    std::vector<AddedToken> normal;
    std::unordered_set<int32_t> ids_added;
    auto next_id = static_cast<int32_t>(vocabulary.size());
    for (const nlohmann::json& entry : list) {
      const std::string text = entry.at("content");
      if (is_exact && text.empty()) continue;
      const int32_t id =
          token_id(is_exact ? nlohmann::json(vocabulary.try_emplace(text, next_id).first->second) : entry.at("id"));
      next_id = std::max(next_id, id + 1);
      if (is_exact && !ids_added.insert(id).second)
        throw InputError("the added token ", in_quotes(text), " is there twice");
      const bool is_normalized = entry.at("normalized");
      (is_normalized ? normal : raw)
          .push_back({is_normalized ? normalized(text) : text, id, entry.at("single_word"), entry.at("lstrip"),
                      entry.at("rstrip")});
      name_token(id, text);
    }
    raw_tokens = AddedTokens(std::move(raw));
    normalized_tokens = AddedTokens(std::move(normal));
  }

  // The first of these that the vocabulary has.
  [[nodiscard]] std::optional<int32_t> find(std::initializer_list<std::string_view> tokens) const {
    const auto found = std::ranges::find_if(tokens, [&](auto token) { return std::ranges::count(texts, token) > 0; });
    if (found == tokens.end()) return std::nullopt;
    return static_cast<int32_t>(std::ranges::find(texts, *found) - texts.begin());
  }

  // In the order in which they run.
  AddedTokens raw_tokens;
  std::vector<Normalizer> normalizers;
  AddedTokens normalized_tokens;
  std::vector<PreTokenizer> pre_tokenizers;
  WordEncoder encode_word;
  /// The bytes of each token, by its id.
  std::vector<std::string> texts;
};

Tokenizer::Tokenizer(const std::string& json, Reading reading) try {
  const nlohmann::json file = nlohmann::json::parse(json);
  if (!file.contains("model")) throw InputError("it has no \"model\", so it is not a tokenizer.json");
  const bool is_exact = reading == Reading::exact;
  if (is_exact) require_known_layout(file);
  const auto stages = std::make_shared<Stages>();
  const auto splitters = tokenizer_components(file, "pre_tokenizer", "pretokenizers");
  const auto is_byte_level = [](const nlohmann::json* part) { return part->at("type") == "ByteLevel"; };
  const auto byte_level = std::ranges::find_if(splitters, is_byte_level);
  const nlohmann::json& model = file.at("model");
  Vocabulary vocabulary = stages->read_model(model, byte_level != splitters.end() || model.value("byte_level", false));
  if (byte_level != splitters.end() && byte_level + 1 != splitters.end())
    refuse_component("pre-tokenizer", "ByteLevel, with another one after it,");
  for (const auto* part : tokenizer_components(file, "piece_normalizer", "normalizers")) {
    if (!is_exact) break;
    if (part->at("type") != "PrefixSpace") refuse_component("piece normalizer", part->at("type"));
    stages->pre_tokenizers.push_back({std::nullopt, true, /*adds_space=*/true});
  }
  for (const auto* part : splitters) stages->pre_tokenizers.push_back(pre_tokenizer(*part, is_exact));
  for (const auto* part : tokenizer_components(file, "normalizer", "normalizers"))
    add_normalizers(*part, stages->normalizers);
  for (const auto* part : tokenizer_components(file, "post_processor", "processors"))
    add_special_tokens(*part, is_exact, prefix, suffix);
  if (file.contains("added_tokens"))
    stages->read_added_tokens(file.at("added_tokens"), std::move(vocabulary), is_exact);

  size = std::ssize(stages->texts);
  const auto token_for = [&](const char* role, std::initializer_list<std::string_view> usual) {
    if (!is_exact || !file.contains("role_to_token") || !file.at("role_to_token").contains(role))
      return stages->find(usual);
    const std::string token = file.at("role_to_token").at(role);
    const std::optional<int32_t> id = stages->find({token});
    if (!id) throw InputError("the vocabulary lacks the ", role, ' ', in_quotes(token));
    return id;
  };
  end_of_text = token_for("eos_token", {"<|endoftext|>", "<|end_of_text|>", "</s>", "[SEP]"});
  padding = file.contains("padding") && !file.at("padding").is_null()
                ? token_id(file.at("padding").at("pad_id"))
                : token_for("pad_token", {"[PAD]", "<pad>", "<|pad|>"}).value_or(end_of_text.value_or(0));
  stages_ = stages;
} catch (const nlohmann::json::exception& error) {
  throw InputError("it is not a tokenizer.json, or is damaged: ", error.what());
}

void Tokenizer::encode(std::string_view text, TokenIds& ids) const {
  require_utf8(text);
  stages_->raw_tokens.split(text, ids, [&](std::string_view raw) {
    stages_->normalized_tokens.split(stages_->normalized(raw), ids, [&](std::string_view normal) {
      stages_->encode_words(normal, stages_->pre_tokenizers, ids);
    });
  });
}

std::string Tokenizer::decode(int32_t id) const { return id >= 0 && id < size ? mended_utf8(stages_->texts[id]) : ""; }

}  // namespace kindling
