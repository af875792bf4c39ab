#pragma once

#include <string>
#include <string_view>

namespace kindling::detail {

/// The languages of a tokenizer.json's regular expressions. Format 1.0 has only Oniguruma's.
enum class PatternSyntax { oniguruma, fancy_regex };

/// The expression that means the same to a `Pattern`. Throws an InputError that names any construct that is not known
/// to have one, since PCRE2 would accept many of them with another meaning.
[[nodiscard]] std::string translated_pattern(std::string_view expression, PatternSyntax syntax);

}  // namespace kindling::detail
