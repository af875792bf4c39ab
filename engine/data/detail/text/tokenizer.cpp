#include <kindling/engine/data/detail/text/tokenizer.hpp>

#include <algorithm>
#include <span>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/detail/text/added_tokens.hpp>
#include <kindling/engine/data/detail/text/pattern.hpp>
#include <kindling/engine/data/detail/text/subwords.hpp>
#include <kindling/engine/data/detail/text/unicode.hpp>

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
constexpr size_t max_components = 64;

using Normalizer = std::function<std::string(std::string_view)>;

[[noreturn]] void refuse_component(const char* role, const std::string& type) {
  throw InputError("the ", role, ' ', type, " is not supported; Kindling tokenizes with WordPiece and byte-level BPE");
}

// The component under `key`, or those that it lists under `list` if it is a Sequence.
std::vector<const nlohmann::json*> components(const nlohmann::json& file, const char* key, const char* list) {
  std::vector<const nlohmann::json*> parts;
  if (file.contains(key) && !file.at(key).is_null()) parts.push_back(&file.at(key));
  for (size_t i = 0; i < parts.size();) {
    if (parts.size() > max_components) throw InputError("the ", key, " has more than ", max_components, " parts");
    const nlohmann::json& part = *parts[i++];
    if (part.at("type") != "Sequence") continue;
    auto place = parts.erase(parts.begin() + static_cast<ptrdiff_t>(--i));
    for (const nlohmann::json& inner : part.at(list)) place = parts.insert(place, &inner) + 1;
  }
  return parts;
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

PreTokenizer pre_tokenizer(const nlohmann::json& part) {
  const std::string type = part.at("type");
  if (type == "BertPreTokenizer") return {Pattern(R"([\p{P}!-/:-@\[-`{-~]|[^\s\p{P}!-/:-@\[-`{-~]+)"), false};
  if (type == "WhitespaceSplit") return {Pattern(R"(\S+)"), false};
  if (type == "Whitespace") return {Pattern(c10::str('[', word_characters, "]+|[^\\s", word_characters, "]+")), false};
  if (type == "Digits") return {Pattern(part.at("individual_digits") ? R"(\p{N})" : R"(\p{N}+)")};
  if (type == "ByteLevel") {
    const Pattern words(R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)");
    return {part.value("use_regex", true) ? std::optional(words) : std::nullopt, true, part.at("add_prefix_space")};
  }
  if (type != "Split") refuse_component("pre-tokenizer", type);
  const std::string behavior = part.at("behavior");
  const bool keeps_matches_only = behavior == "Removed" && part.at("invert");
  if (behavior != "Isolated" && !keeps_matches_only) refuse_component("pre-tokenizer", "Split with " + behavior);
  const nlohmann::json& pattern = part.at("pattern");
  return {Pattern(pattern.contains("Regex") ? pattern.at("Regex").get<std::string>()
                                            : Pattern::literal(pattern.at("String").get<std::string>())),
          !keeps_matches_only};
}

int32_t token_id(const nlohmann::json& number) {
  const auto id = number.get<int64_t>();
  if (id < 0 || id >= max_tokens) throw InputError("the token id ", id, " is not between 0 and ", max_tokens - 1);
  return static_cast<int32_t>(id);
}

void add_special_tokens(const nlohmann::json& part, TokenIds& prefix, TokenIds& suffix) {
  const std::string type = part.at("type");
  TokenIds before;
  if (type == "BertProcessing" || type == "RobertaProcessing") {
    before.push_back(token_id(part.at("cls").at(1)));
    suffix.push_back(token_id(part.at("sep").at(1)));
  } else if (type == "TemplateProcessing") {
    TokenIds* side = &before;
    for (const nlohmann::json& piece : part.at("single")) {
      if (piece.contains("Sequence")) side = &suffix;
      if (!piece.contains("SpecialToken")) continue;
      const std::string name = piece.at("SpecialToken").at("id");
      for (const nlohmann::json& id : part.at("special_tokens").at(name).at("ids")) side->push_back(token_id(id));
    }
  } else if (type != "ByteLevel") {
    refuse_component("post-processor", type);
  }
  prefix.insert(prefix.begin(), before.begin(), before.end());
}

}  // namespace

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

  void read_model(const nlohmann::json& model, bool is_byte_level) {
    // The oldest files do not name it.
    const std::string type = model.value(
        "type",
        model.contains("merges") ? "BPE" : (model.contains("max_input_chars_per_word") ? "WordPiece" : "Unigram"));
    if (type != (is_byte_level ? "BPE" : "WordPiece"))
      refuse_component("model",
                       type + (is_byte_level ? " after ByteLevel" : (type == "BPE" ? " without ByteLevel" : "")));
    Vocabulary vocabulary;
    for (const auto& [token, id] : model.at("vocab").items())
      name_token(vocabulary[token] = token_id(id), is_byte_level ? bytes_of_token(token) : token);
    encode_word = is_byte_level ? byte_pairs(model, vocabulary) : word_piece(model, std::move(vocabulary));
  }

  void read_added_tokens(const nlohmann::json& list) {
    std::vector<AddedToken> raw;
    std::vector<AddedToken> normal;
    for (const nlohmann::json& entry : list) {
      const std::string text = entry.at("content");
      const bool is_normalized = entry.at("normalized");
      (is_normalized ? normal : raw)
          .push_back({is_normalized ? normalized(text) : text, token_id(entry.at("id")), entry.at("single_word"),
                      entry.at("lstrip"), entry.at("rstrip")});
      name_token(token_id(entry.at("id")), text);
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

Tokenizer::Tokenizer(const std::string& json) try {
  const nlohmann::json file = nlohmann::json::parse(json);
  if (!file.contains("model")) throw InputError("it has no \"model\", so it is not a tokenizer.json");
  const auto stages = std::make_shared<Stages>();
  const auto splitters = components(file, "pre_tokenizer", "pretokenizers");
  const auto is_byte_level = [](const nlohmann::json* part) { return part->at("type") == "ByteLevel"; };
  const auto byte_level = std::ranges::find_if(splitters, is_byte_level);
  stages->read_model(file.at("model"), byte_level != splitters.end());
  if (byte_level != splitters.end() && byte_level + 1 != splitters.end())
    refuse_component("pre-tokenizer", "ByteLevel, with another one after it,");
  for (const auto* part : splitters) stages->pre_tokenizers.push_back(pre_tokenizer(*part));
  for (const auto* part : components(file, "normalizer", "normalizers")) add_normalizers(*part, stages->normalizers);
  for (const auto* part : components(file, "post_processor", "processors")) add_special_tokens(*part, prefix, suffix);
  if (file.contains("added_tokens")) stages->read_added_tokens(file.at("added_tokens"));

  size = std::ssize(stages->texts);
  end_of_text = stages->find({"<|endoftext|>", "<|end_of_text|>", "</s>", "[SEP]"});
  padding = file.contains("padding") && !file.at("padding").is_null()
                ? token_id(file.at("padding").at("pad_id"))
                : stages->find({"[PAD]", "<pad>", "<|pad|>"}).value_or(end_of_text.value_or(0));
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

}  // namespace kindling::detail
