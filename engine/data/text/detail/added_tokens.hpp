#pragma once

#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <kindling/engine/data/text/tokenizer.hpp>

namespace kindling::detail {

/// What a word is made of, for use between the brackets of a Pattern.
inline constexpr const char* word_characters = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control})";

/// A token such as [SEP], which is found in the text as it stands, and never split.
struct AddedToken {
  std::string text;
  int32_t id;
  /// Whether it counts only where it is no part of a longer word.
  bool is_whole_word;
  /// Whether it takes the white space on that side with it.
  bool strips_left;
  bool strips_right;
};

class AddedTokens {
 public:
  explicit AddedTokens(std::vector<AddedToken> tokens = {});

  /// Goes through the text. It appends each of its tokens to `ids`, and hands the text between them to `take`.
  void split(std::string_view text, TokenIds& ids, const std::function<void(std::string_view)>& take) const;

 private:
  /// By their first byte, and the longest first.
  std::array<std::vector<AddedToken>, 256> tokens_;
};

}  // namespace kindling::detail
