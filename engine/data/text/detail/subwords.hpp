#pragma once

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

/// Takes the longest token that fits, again and again.
[[nodiscard]] WordEncoder word_piece(const nlohmann::json& model, Vocabulary vocabulary);
/// Begins with a token per byte, and merges neighbours in the order of the list of merges.
[[nodiscard]] WordEncoder byte_pairs(const nlohmann::json& model, const Vocabulary& vocabulary);
/// The bytes that a token of such a model stands for. Its vocabulary spells each as a printable character.
[[nodiscard]] std::string bytes_of_token(std::string_view token);

}  // namespace kindling::detail
