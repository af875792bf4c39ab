#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace kindling::detail {

/// A regular expression over Unicode, in PCRE2's syntax. pattern_syntax.hpp translates those of a tokenizer.json.
class Pattern {
 public:
  explicit Pattern(const std::string& expression);

  /// Cuts valid UTF-8 into the matches and the text between them, and hands on each piece that is not empty. An
  /// empty match cuts the text too.
  void split(std::string_view text, const std::function<void(std::string_view piece, bool is_match)>& take) const;

  [[nodiscard]] bool may_match_nothing() const;

  /// An expression that matches just this text.
  [[nodiscard]] static std::string literal(std::string_view text);

 private:
  std::shared_ptr<void> code_;
};

}  // namespace kindling::detail
