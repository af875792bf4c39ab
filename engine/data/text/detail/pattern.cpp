#include <kindling/engine/data/text/detail/pattern.hpp>

#include <algorithm>
#include <array>
#include <cctype>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/text/detail/unicode.hpp>

namespace kindling::detail {
namespace {

std::string pcre2_message(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

// To Oniguruma, which `tokenizers` runs on, \s is Unicode's White_Space. PCRE2's own also has U+180E.
std::string with_unicode_spaces(const std::string& expression) {
  std::string result;
  for (size_t i = 0; i < expression.size(); ++i) {
    const std::string piece = expression.substr(i, expression[i] == '\\' ? 2 : 1);
    result += piece == "\\s" ? "\\p{White_Space}" : (piece == "\\S" ? "\\P{White_Space}" : piece);
    i += piece.size() - 1;
  }
  return result;
}

}  // namespace

Pattern::Pattern(const std::string& expression) {
  const std::string source = with_unicode_spaces(expression);
  int failure = 0;
  PCRE2_SIZE place = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                                   PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C, &failure, &place, nullptr);
  if (code == nullptr) {
    const size_t context = std::min<size_t>(place, 20);
    throw InputError("a regular expression is not supported: ", pcre2_message(failure), ", after ",
                     in_quotes(mended_utf8(source.substr(place - context, context))));
  }
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // Where it fails, the pattern is interpreted.
}

void Pattern::split(std::string_view text, const std::function<void(std::string_view, bool)>& take) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(pcre2_match_data_create(1, nullptr),
                                                                             pcre2_match_data_free);
  const PCRE2_SIZE* found = pcre2_get_ovector_pointer(match.get());
  size_t done = 0;
  for (size_t from = 0; from < text.size();) {
    const auto search = [&](uint32_t options) {
      return pcre2_match(static_cast<const pcre2_code*>(code_.get()), reinterpret_cast<PCRE2_SPTR>(text.data()),
                         text.size(), from, PCRE2_NO_UTF_CHECK | options, match.get(), nullptr);
    };
    int result = search(0);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT) result = search(PCRE2_NO_JIT);  // A group that repeats along a long word.
    if (result == PCRE2_ERROR_NOMATCH) break;
    if (result < 0) throw InputError("the tokenizer's regular expression has failed: ", pcre2_message(result));
    if (found[0] > done) take(text.substr(done, found[0] - done), false);
    from = done = found[1];
    if (found[1] > found[0]) {
      take(text.substr(found[0], found[1] - found[0]), true);
    } else {
      ++from;
      while (from < text.size() && continues_character(text[from])) ++from;
    }
  }
  if (done < text.size()) take(text.substr(done), false);
}

bool Pattern::may_match_nothing() const {
  uint32_t may = 0;
  pcre2_pattern_info(static_cast<const pcre2_code*>(code_.get()), PCRE2_INFO_MATCHEMPTY, &may);
  return may != 0;
}

std::string Pattern::literal(std::string_view text) {
  std::string expression;
  for (const char letter : text) {
    if (letter > 0 && std::ispunct(letter) != 0) expression += '\\';
    expression += letter;
  }
  return expression;
}

}  // namespace kindling::detail
