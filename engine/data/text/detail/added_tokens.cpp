#include <kindling/engine/data/text/detail/added_tokens.hpp>

#include <algorithm>
#include <utility>

#include <kindling/engine/data/text/detail/pattern.hpp>
#include <kindling/engine/data/text/detail/unicode.hpp>

namespace kindling::detail {
namespace {

// Whether the character that has this byte is part of a word.
bool is_in_word(std::string_view text, size_t byte) {
  static const Pattern word(std::string("[") + word_characters + ']');
  size_t end = byte + 1;
  while (continues_character(text[byte])) --byte;
  while (end < text.size() && continues_character(text[end])) ++end;
  bool result = false;
  word.split(text.substr(byte, end - byte), [&](std::string_view /*piece*/, bool is_match) { result = is_match; });
  return result;
}

}  // namespace

AddedTokens::AddedTokens(std::vector<AddedToken> tokens) {
  std::ranges::stable_sort(tokens, std::greater(), [](const AddedToken& each) { return each.text.size(); });
  for (AddedToken& token : tokens) {
    if (!token.text.empty()) tokens_.at(static_cast<uint8_t>(token.text[0])).push_back(std::move(token));
  }
}

void AddedTokens::split(std::string_view text, TokenIds& ids, const std::function<void(std::string_view)>& take) const {
  size_t done = 0;
  for (size_t place = 0; place < text.size();) {
    const auto& candidates = tokens_.at(static_cast<uint8_t>(text[place]));
    const auto token =
        std::ranges::find_if(candidates, [&](const auto& each) { return text.substr(place).starts_with(each.text); });
    const size_t begin = std::exchange(place, place + (token == candidates.end() ? 1 : token->text.size()));
    if (token == candidates.end()) continue;
    const bool touches_word = token->is_whole_word && ((begin > 0 && is_in_word(text, begin - 1)) ||
                                                       (place < text.size() && is_in_word(text, place)));
    if (touches_word) continue;
    std::string_view before = text.substr(done, begin - done);
    if (token->strips_left) before = without_trailing_spaces(before);
    if (!before.empty()) take(before);
    ids.push_back(token->id);
    if (token->strips_right) place = text.size() - without_leading_spaces(text.substr(place)).size();
    done = place;
  }
  if (done < text.size()) take(text.substr(done));
}

}  // namespace kindling::detail
