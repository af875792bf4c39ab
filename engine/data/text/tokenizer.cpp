#include <kindling/engine/data/text/tokenizer.hpp>

#include <algorithm>
#include <span>
#include <unordered_set>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/text/detail/added_tokens.hpp>
#include <kindling/engine/data/text/detail/normalizers.hpp>
#include <kindling/engine/data/text/detail/pre_tokenizers.hpp>
#include <kindling/engine/data/text/detail/subwords.hpp>
#include <kindling/engine/data/text/detail/tokenizer_file.hpp>
#include <kindling/engine/data/text/detail/unicode.hpp>

namespace kindling::detail {
namespace {

constexpr int64_t max_tokens = 1 << 24;

int32_t token_id(const nlohmann::json& number) {
  const auto id = number.get<int64_t>();
  if (id < 0 || id >= max_tokens) throw InputError("the token id ", id, " is not between 0 and ", max_tokens - 1);
  return static_cast<int32_t>(id);
}

using Layout = std::vector<Tokenizer::Piece>;

Layout layout_of(const nlohmann::json& part, const char* key, bool is_exact) {
  Layout layout;
  for (const nlohmann::json& piece : part.at(key)) {
    const bool is_nested = piece.contains("Sequence") || piece.contains("SpecialToken");
    const nlohmann::json& content = is_nested ? piece.front() : piece;
    const int32_t type = content.value("type_id", 0);
    if (piece.contains("Sequence") || piece.contains("seq")) {
      const bool is_first = content.at(is_nested ? "id" : "seq") == "A";
      layout.push_back({is_first ? Tokenizer::first_text : Tokenizer::second_text, type});
    } else if (is_exact || is_nested) {
      const nlohmann::json& tokens =
          is_nested ? part.at("special_tokens").at(content.at("id").get<std::string>()) : piece;
      for (const nlohmann::json& id : tokens.at("ids")) layout.push_back({token_id(id), type});
    }
  }
  return layout;
}

void add_special_tokens(const nlohmann::json& part, bool is_exact, Tokenizer& tokenizer) {
  constexpr int32_t first = Tokenizer::first_text;
  constexpr int32_t second = Tokenizer::second_text;
  const std::string type = part.at("type");
  Layout single;
  if (type == "BertProcessing" || type == "RobertaProcessing") {
    const int32_t cls = token_id(part.at("cls").at(1));
    const int32_t sep = token_id(part.at("sep").at(1));
    single = {{cls}, {first}, {sep}};
    tokenizer.pair = type == "BertProcessing" ? Layout{{cls}, {first}, {sep}, {second, 1}, {sep, 1}}
                                              : Layout{{cls}, {first}, {sep}, {sep}, {second}, {sep}};
  } else if (type == "TemplateProcessing") {
    single = layout_of(part, "single", is_exact);
    tokenizer.pair = is_exact && part.contains("pair") ? layout_of(part, "pair", is_exact) : Layout();
  } else if (type != "ByteLevel") {
    refuse_component("post-processor", type);
  }
  TokenIds before;
  TokenIds* side = &before;
  for (const Tokenizer::Piece& piece : single) {
    if (piece.id < 0) side = &tokenizer.suffix;
    if (piece.id >= 0) side->push_back(piece.id);
  }
  tokenizer.prefix.insert(tokenizer.prefix.begin(), before.begin(), before.end());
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

  void encode_words(std::string_view text, bool is_first, std::span<const PreTokenizer> steps, TokenIds& ids) const {
    if (steps.empty()) return encode_word(text, ids);
    const auto take = [&](std::string_view piece, bool begins) { encode_words(piece, begins, steps.subspan(1), ids); };
    steps.front()(text, is_first, std::cref(take));
  }

  void name_token(int32_t id, std::string text) {
    if (std::ssize(texts) <= id) texts.resize(id + 1);
    texts[id] = std::move(text);
  }

  Vocabulary read_model(const nlohmann::json& model, bool is_byte_level) {
    const std::string type = tokenizer_model_type(model);
    if (type != "BPE" && (is_byte_level || (type != "WordPiece" && type != "Unigram")))
      refuse_component("model", type + (is_byte_level ? " after ByteLevel" : ""));
    Vocabulary vocabulary(2 * model.at("vocab").size());
    if (type == "Unigram") {
      for (const nlohmann::json& entry : model.at("vocab"))
        name_token(vocabulary[entry.at(0)] = token_id(texts.size()), entry.at(0));
      encode_word = unigram(model, vocabulary);
      return vocabulary;
    }
    for (const auto& [token, id] : model.at("vocab").items())
      name_token(vocabulary[token] = token_id(id), is_byte_level ? bytes_of_token(token) : token);
    encode_word = type == "BPE" ? byte_pairs(model, vocabulary, is_byte_level) : word_piece(model, vocabulary);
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
    if (is_exact) add_piece_normalizers(*part, stages->pre_tokenizers);
  }
  for (const auto* part : splitters) add_pre_tokenizers(*part, is_exact, stages->pre_tokenizers);
  for (const auto* part : tokenizer_components(file, "normalizer", "normalizers"))
    add_normalizers(*part, stages->normalizers);
  for (const auto* part : tokenizer_components(file, "post_processor", "processors"))
    add_special_tokens(*part, is_exact, *this);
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
  is_padding_guessed = !file.contains("padding") || file.at("padding").is_null();
  padding = !is_padding_guessed
                ? token_id(file.at("padding").at("pad_id"))
                : token_for("pad_token", {"[PAD]", "<pad>", "<|pad|>"}).value_or(end_of_text.value_or(0));
  stages_ = stages;
} catch (const nlohmann::json::exception& error) {
  throw InputError("it is not a tokenizer.json, or is damaged: ", error.what());
}

void Tokenizer::encode(std::string_view text, TokenIds& ids) const {
  require_utf8(text);
  stages_->raw_tokens.split(text, ids, [&](std::string_view raw) {
    const std::string normalized = stages_->normalized(raw);
    stages_->normalized_tokens.split(normalized, ids, [&](std::string_view piece) {
      const bool is_first = raw.data() == text.data() && piece.data() == normalized.data();
      stages_->encode_words(piece, is_first, stages_->pre_tokenizers, ids);
    });
  });
}

std::string Tokenizer::decode(int32_t id) const { return id >= 0 && id < size ? mended_utf8(stages_->texts[id]) : ""; }

}  // namespace kindling
