#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <kindling/engine/data/text/tokenizer.hpp>

namespace kindling::detail {

/// One row of tokens.
struct Example {
  TokenIds ids;
  /// If the task has them: a label for each token, which is -100 if it does not count; or a decoder's own tokens.
  TokenIds labels{};
  /// Where the tokens of type 1 begin, if there are any.
  size_t second_part = std::string_view::npos;
  bool is_cut = false;

  /// Cuts the ids and their labels at the end.
  void limit_to(size_t length);
};

/// Makes rows of at most `max_length` tokens, as transformers does with truncation.
struct Examples {
  [[nodiscard]] Example single(std::string_view text) const;
  /// The longer text is cut first.
  [[nodiscard]] Example pair(std::string_view first, std::string_view second) const;
  /// A text that is to be continued, which keeps its end.
  [[nodiscard]] Example beginning(std::string_view text) const;
  /// For a decoder: the prompt, and then the answer and `end`, which alone have labels.
  [[nodiscard]] Example answered(std::string_view prompt, std::string_view answer, int32_t end) const;
  /// For an encoder-decoder: the labels are the answer.
  [[nodiscard]] Example translated(std::string_view prompt, std::string_view answer, int32_t end) const;
  /// The words from `first` on. The labels are each word's first place in the row, or -1 if it has no token. They end
  /// with the last word that begins in the row.
  [[nodiscard]] Example words(const std::vector<std::string>& all, size_t first = 0) const;

  const Tokenizer& tokenizer;
  size_t max_length;
};

}  // namespace kindling::detail
