#pragma once

#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>

#include <nlohmann/json_fwd.hpp>

#include <kindling/engine/data/text/tokenizer.hpp>

// What a tokenizer.json calls its model: the way from one word to its tokens.
namespace kindling::detail {

using Vocabulary = std::unordered_map<std::string, int32_t>;
/// Appends a word's tokens.
using WordEncoder = std::function<void(std::string_view word, TokenIds& ids)>;

/// Spells text that a vocabulary lacks with its tokens <0x00> to <0xFF>.
class ByteFallback {
 public:
  ByteFallback(const Vocabulary& vocabulary, bool is_on);
  /// Appends nothing, and returns false, unless there is a token for each byte.
  bool spell(std::string_view text, TokenIds& ids) const;

 private:
  /// -1 for a byte that has no token.
  std::array<int32_t, 256> ids_{};
};

/// Takes the longest token that fits, again and again.
[[nodiscard]] WordEncoder word_piece(const nlohmann::json& model, Vocabulary vocabulary);
/// Takes the tokens whose scores have the highest sum.
[[nodiscard]] WordEncoder unigram(const nlohmann::json& model, const Vocabulary& vocabulary);
/// Begins with a token per byte or per character, and merges neighbours in the order of the list of merges.
[[nodiscard]] WordEncoder byte_pairs(const nlohmann::json& model, const Vocabulary& vocabulary, bool is_byte_level);
/// The bytes that a token of a byte-level model stands for. Its vocabulary spells each as a printable character.
[[nodiscard]] std::string bytes_of_token(std::string_view token);

}  // namespace kindling::detail
