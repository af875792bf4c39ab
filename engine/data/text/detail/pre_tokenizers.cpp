#include <kindling/engine/data/text/detail/pre_tokenizers.hpp>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/text/detail/added_tokens.hpp>
#include <kindling/engine/data/text/detail/pattern.hpp>
#include <kindling/engine/data/text/detail/tokenizer_file.hpp>
#include <kindling/engine/data/text/detail/unicode.hpp>

namespace kindling::detail {
namespace {

// What becomes of the matches of a pattern.
enum class Matches { isolated, kept_alone, removed, merged_with_previous, merged_with_next };

PreTokenizer splitting(const std::string& expression, Matches matches) {
  return [pattern = Pattern(expression), matches](std::string_view text, bool is_first, const TakePiece& take) {
    const char* begin = text.data();
    const auto cut_at = [&](const char* end, bool keeps = true) {
      if (keeps && end > begin) take({begin, end}, is_first && begin == text.data());
      begin = end;
    };
    pattern.split(text, [&](std::string_view piece, bool is_match) {
      if (matches == Matches::merged_with_previous || matches == Matches::merged_with_next) {
        if (is_match) cut_at(matches == Matches::merged_with_next ? piece.begin() : piece.end());
      } else {
        cut_at(piece.end(), matches == Matches::isolated || is_match == (matches == Matches::kept_alone));
      }
    });
    cut_at(text.end());
  };
}

PreTokenizer split_of(const nlohmann::json& part, bool is_exact) {
  const std::string behavior = part.value("behavior", "Isolated");
  const bool inverts = part.value("invert", false);
  const std::string expression = expression_of(part.at("pattern"), is_exact);
  if (behavior == "Isolated") return splitting(expression, Matches::isolated);
  if (behavior == "Removed") return splitting(expression, inverts ? Matches::kept_alone : Matches::removed);
  if (inverts || Pattern(expression).may_match_nothing() ||
      (behavior != "MergedWithPrevious" && behavior != "MergedWithNext"))
    refuse_component("pre-tokenizer", "Split with " + behavior);
  return splitting(expression,
                   behavior == "MergedWithNext" ? Matches::merged_with_next : Matches::merged_with_previous);
}

// Spells each space as `mark`, and begins a piece with one: "always", for the "first" piece, or "never".
PreTokenizer marking(const std::string& mark, const std::string& when) {
  if (when != "always" && when != "first" && when != "never") refuse_component("prepend scheme", when);
  if (std::string_view rest = mark; rest.empty() || take_character(rest) != mark)
    throw InputError("the replacement of Metaspace must be one character");
  return [mark, always = when == "always", at_first = when == "first"](auto text, bool is_first, const auto& take) {
    const bool has_mark = text.starts_with(' ') || text.starts_with(mark);
    std::string marked = !has_mark && (always || (at_first && is_first)) ? mark : "";
    for (const char byte : text) byte == ' ' ? marked += mark : marked += byte;
    take(marked, is_first);
  };
}

}  // namespace

void add_pre_tokenizers(const nlohmann::json& part, bool is_exact, std::vector<PreTokenizer>& steps) {
  const std::string type = part.at("type");
  if (type == "BertPreTokenizer") {
    steps.push_back(splitting(R"([\p{P}!-/:-@\[-`{-~]|[^\s\p{P}!-/:-@\[-`{-~]+)", Matches::kept_alone));
  } else if (type == "WhitespaceSplit") {
    steps.push_back(splitting(R"(\S+)", Matches::kept_alone));
  } else if (type == "Whitespace") {
    steps.push_back(splitting(c10::str('[', word_characters, "]+|[^\\s", word_characters, "]+"), Matches::kept_alone));
  } else if (type == "Digits") {
    steps.push_back(splitting(part.value("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)", Matches::isolated));
  } else if (type == "ByteLevel") {
    constexpr const char* words = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
    if (part.at("add_prefix_space")) steps.push_back(marking(" ", "always"));
    if (part.value("use_regex", true)) steps.push_back(splitting(words, Matches::isolated));
  } else if (type == "Metaspace") {
    const std::string mark = part.at("replacement");
    steps.push_back(
        marking(mark, part.value("add_prefix_space", true) ? part.value("prepend_scheme", "always") : "never"));
    if (part.value("split", true)) steps.push_back(splitting(Pattern::literal(mark), Matches::merged_with_next));
  } else if (type == "Split") {
    steps.push_back(split_of(part, is_exact));
  } else {
    refuse_component("pre-tokenizer", type);
  }
}

void add_piece_normalizers(const nlohmann::json& part, std::vector<PreTokenizer>& steps) {
  if (part.at("type") == "PrefixSpace") return steps.push_back(marking(" ", "always"));
  if (part.at("type") != "Metaspace") refuse_component("piece normalizer", part.at("type"));
  const std::string spaces = part.at("whitespace_match");
  if (spaces == "any_unicode") {
    steps.push_back(splitting(R"(\S+)", Matches::kept_alone));
  } else if (spaces != "only_space") {
    refuse_component("whitespace_match", spaces);
  }
  steps.push_back(marking(part.at("replacement"), part.at("prepend")));
}

}  // namespace kindling::detail
