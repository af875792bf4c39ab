#include <kindling/engine/data/text/detail/tokenizer_file.hpp>

#include <algorithm>
#include <array>
#include <string_view>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/text/detail/pattern.hpp>
#include <kindling/engine/data/text/detail/pattern_syntax.hpp>

namespace kindling::detail {
namespace {

// The keys of an object, between spaces: those of both formats, those of 1.0 alone, and those of 2.0 alone.
struct TokenizerKeys {
  std::string_view object;
  std::string_view common{};
  std::string_view first{};
  std::string_view second{};
};

constexpr auto tokenizer_keys = std::to_array<TokenizerKeys>({
    {"the file",
     "version truncation padding role_to_token added_tokens normalizer pre_tokenizer post_processor decoder model", "",
     "piece_normalizer"},
    {"truncation", "direction max_length strategy stride"},
    {"padding", "strategy direction pad_to_multiple_of pad_id pad_type_id pad_token"},
    {"an added token", "id content single_word lstrip rstrip normalized special control"},
    {"a pattern", "String Regex"},
    {"a Regex", "", "", "pattern syntax"},
    {"a piece of the template", "", "Sequence SpecialToken", "seq ids type_id"},
    {"a piece's content", "id type_id"},
    {"Sequence", "type normalizers pretokenizers processors"},
    {"BertNormalizer", "type clean_text handle_chinese_chars strip_accents lowercase"},
    {"NFC", "type"},
    {"NFD", "type"},
    {"NFKC", "type"},
    {"NFKD", "type"},
    {"Lowercase", "type"},
    {"StripAccents", "type"},
    {"Precompiled", "type precompiled_charsmap"},
    {"Replace", "type pattern content"},
    {"Nmt", "type"},
    {"Prepend", "type prepend"},
    {"Strip", "type strip_left strip_right"},
    {"PrefixSpace", "type"},
    {"Metaspace", "type replacement", "str_rep add_prefix_space prepend_scheme split", "prepend whitespace_match"},
    {"BertPreTokenizer", "type"},
    {"Whitespace", "type"},
    {"WhitespaceSplit", "type"},
    {"Digits", "type individual_digits"},
    {"Split", "type pattern behavior invert"},
    {"ByteLevel", "", "type add_prefix_space trim_offsets use_regex"},
    {"BertProcessing", "", "type cls sep"},
    {"RobertaProcessing", "", "type cls sep trim_offsets add_prefix_space"},
    {"TemplateProcessing", "type single pair", "special_tokens"},
    {"WordPiece", "type vocab unk_token continuing_subword_prefix max_input_chars_per_word"},
    {"Unigram", "type vocab unk_id byte_fallback"},
    {"BPE",
     "type vocab merges dropout unk_token continuing_subword_prefix end_of_word_suffix fuse_unk byte_fallback "
     "ignore_merges",
     "", "byte_level"},
});

struct TokenizerLayout {
  std::string format;

  void check_keys(const nlohmann::json& object, const std::string& name) const {
    const auto keys = std::ranges::find(tokenizer_keys, name, &TokenizerKeys::object);
    if (keys == tokenizer_keys.end()) return;  // Such a component is refused by its name.
    const std::string known = c10::str(' ', keys->common, ' ', format == "1.0" ? keys->first : keys->second, ' ');
    for (const auto& entry : object.items()) {
      const std::string& key = entry.key();
      if (key.empty() || key.find(' ') != std::string::npos || known.find(' ' + key + ' ') == std::string::npos)
        throw InputError("the key ", in_quotes(key), " of ", name, " is not supported in format ", format);
    }
  }

  void check_template(const nlohmann::json& pieces) const {
    std::string texts;
    for (const nlohmann::json& piece : pieces) {
      check_keys(piece, "a piece of the template");
      if (piece.size() - piece.count("type_id") != 1) throw InputError("a piece of the template must be one thing");
      const nlohmann::json& content = format == "1.0" ? piece.front() : piece;
      if (format == "1.0") check_keys(content, "a piece's content");
      if (content.value("type_id", 0) != 0) throw InputError("a \"type_id\" other than 0 is not supported in one text");
      if (piece.contains("Sequence") || piece.contains("seq"))
        texts += content.value(format == "1.0" ? "id" : "seq", "?");
    }
    if (texts != "A") throw InputError("the template for one text must have the sequence A once, and no other");
  }

  void check_component(const nlohmann::json& part) const {
    const std::string type = part.at("type");
    check_keys(part, type);
    if (type == "TemplateProcessing") check_template(part.at("single"));
    if (type != "Split" && type != "Replace") return;
    const nlohmann::json& pattern = part.at("pattern");
    check_keys(pattern, "a pattern");
    if (pattern.size() != 1) throw InputError("a pattern must be either a String or a Regex");
    if (!pattern.contains("Regex")) return;
    if (pattern.front().is_object()) return check_keys(pattern.front(), "a Regex");
    if (format != "1.0") throw InputError("a Regex needs a \"syntax\" in format ", format);
  }

  // With the Sequences themselves.
  void check_components(const nlohmann::json& file, const char* key, const char* list) const {
    if (file.contains(key) && !file.at(key).is_null()) check_component(file.at(key));
    for (const nlohmann::json* part : tokenizer_components(file, key, list)) check_component(*part);
  }
};

}  // namespace

std::vector<const nlohmann::json*> tokenizer_components(const nlohmann::json& file, const char* key, const char* list) {
  constexpr size_t max_components = 64;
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

std::string tokenizer_model_type(const nlohmann::json& model) {
  // The oldest files do not name it.
  return model.value("type", model.contains("merges")
                                 ? "BPE"
                                 : (model.contains("max_input_chars_per_word") ? "WordPiece" : "Unigram"));
}

std::string expression_of(const nlohmann::json& pattern, bool is_exact) {
  const bool is_literal = !pattern.contains("Regex");
  const nlohmann::json& given = pattern.at(is_literal ? "String" : "Regex");
  const std::string text = given.is_object() ? given.at("pattern") : given;
  if (!is_exact) return "(*NOTEMPTY)" + (is_literal ? Pattern::literal(text) : text);
  if (is_literal) return Pattern::literal(text);
  const std::string syntax = given.is_object() ? given.at("syntax").get<std::string>() : "oniguruma";
  if (syntax != "oniguruma" && syntax != "fancy_regex") refuse_component("syntax", syntax);
  return translated_pattern(text, syntax == "oniguruma" ? PatternSyntax::oniguruma : PatternSyntax::fancy_regex);
}

void refuse_component(const char* role, const std::string& type) {
  throw InputError("the ", role, ' ', type, " is not supported");
}

void require_known_layout(const nlohmann::json& file) {
  const TokenizerLayout layout{file.value("version", "1.0")};
  if (layout.format != "1.0" && layout.format != "2.0")
    throw InputError("it has format ", in_quotes(layout.format), ", and Kindling reads 1.0 and 2.0");
  layout.check_keys(file, "the file");
  layout.check_keys(file.at("model"), tokenizer_model_type(file.at("model")));
  for (const char* key : {"truncation", "padding"}) {
    if (file.contains(key)) layout.check_keys(file.at(key), key);
  }
  if (file.contains("truncation") && file.at("truncation").contains("direction") &&
      file.at("truncation").at("direction") != "Right")
    throw InputError(
        R"(a truncation whose "direction" is not "Right" is not supported; Kindling cuts a text at its end)");
  if (file.contains("added_tokens")) {
    for (const nlohmann::json& token : file.at("added_tokens")) layout.check_keys(token, "an added token");
  }
  layout.check_components(file, "normalizer", "normalizers");
  layout.check_components(file, "piece_normalizer", "normalizers");
  layout.check_components(file, "pre_tokenizer", "pretokenizers");
  layout.check_components(file, "post_processor", "processors");
  const auto adds_tokens = [](const nlohmann::json* part) { return part->at("type") != "ByteLevel"; };
  if (std::ranges::count_if(tokenizer_components(file, "post_processor", "processors"), adds_tokens) > 1)
    throw InputError("a post-processor with more than one template is not supported");
}

}  // namespace kindling::detail
