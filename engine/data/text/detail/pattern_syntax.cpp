#include <kindling/engine/data/text/detail/pattern_syntax.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <vector>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/text/detail/added_tokens.hpp>
#include <kindling/engine/data/text/detail/unicode.hpp>

namespace kindling::detail {
namespace {

// The union of what can stand between brackets, and of expressions that each match one character.
struct CharacterSet {
  std::string items{};
  std::vector<std::string> others{};

  [[nodiscard]] std::string expression() const {
    if (others.empty()) return '[' + items + ']';
    return "(?>" + (items.empty() ? "" : '[' + items + "]|") + join(others, "|") + ')';
  }
  [[nodiscard]] CharacterSet complement() const {
    return {"", {others.empty() ? "[^" + items + ']' : "(?:(?!" + expression() + ")(?s:.))"}};
  }
  // A lone expression needs no group, which would cost stack for each character of a run.
  [[nodiscard]] std::string atom() const { return items.empty() && others.size() == 1 ? others[0] : expression(); }
  void add(const CharacterSet& more) {
    items += more.items;
    others.insert(others.end(), more.others.begin(), more.others.end());
  }
};

class PatternTranslator {
 public:
  PatternTranslator(std::string_view source, PatternSyntax syntax)
      : source_(source), rest_(source), is_oniguruma_(syntax == PatternSyntax::oniguruma) {}

  std::string whole() {
    std::string result = alternatives(0);
    if (!rest_.empty()) refuse(rest_.substr(0, 1));
    return result;
  }

 private:
  static constexpr int deepest = 32;

  [[noreturn]] void refuse(std::string_view construct) const {
    throw InputError("the regular expression ", in_quotes(source_), " is not supported, because of ",
                     construct.empty() ? "its early end" : in_quotes(mended_utf8(construct)));
  }
  bool take(std::string_view start) {
    const bool is_there = rest_.starts_with(start);
    if (is_there) rest_.remove_prefix(start.size());
    return is_there;
  }
  std::string take_bytes(size_t count) {
    if (count > rest_.size()) refuse("");
    std::string taken(rest_.substr(0, count));
    rest_.remove_prefix(count);
    return taken;
  }
  // What stands before the next `end`, which is taken too.
  std::string take_until(char end) {
    std::string taken = take_bytes(rest_.find(end));
    rest_.remove_prefix(1);
    return taken;
  }
  [[nodiscard]] bool is_at(std::string_view any) const {
    return !rest_.empty() && any.find(rest_[0]) != std::string_view::npos;
  }

  std::string alternatives(int depth) {
    if (depth > deepest) refuse("(((");
    std::string result;
    while (!rest_.empty() && !is_at(")")) {
      if (take("|")) {
        result += '|';
      } else if (const auto place = assertion(depth)) {
        result += *place;
      } else {
        result += repeated(atom(depth));
      }
    }
    return result;
  }

  std::string group(std::string_view opening, int depth) {
    const std::string inner = alternatives(depth + 1);
    if (!take(")")) refuse("");
    return std::string(opening) + inner + ')';
  }

  std::optional<std::string> assertion(int depth) {
    if (take("^")) return is_oniguruma_ ? R"((?:\A|(?<=\n)(?!\z)))" : R"(\A)";
    if (take("$")) return is_oniguruma_ ? R"((?![^\n]))" : R"(\z)";
    for (const char* anchor : {R"(\A)", R"(\z)"}) {
      if (take(anchor)) return anchor;
    }
    for (const char* opening : {"(?=", "(?!", "(?<=", "(?<!"}) {
      if (take(opening)) return group(opening, depth);
    }
    const bool is_boundary = take(R"(\b)");
    if (!is_boundary && !take(R"(\B)")) return std::nullopt;
    const std::string word = word_set(/*in_class=*/false).atom();
    return c10::str("(?(?<=", word, is_boundary ? ")(?!" : ")(?=", word, is_boundary ? ")|(?=" : ")|(?!", word, "))");
  }

  std::string atom(int depth) {
    if (take(".")) return R"([^\n])";
    if (take("[")) return bracketed(depth + 1).atom();
    if (take("(?i:")) {
      require_simple_cases(rest_.substr(0, rest_.find(')')));
      return group("(?i:", depth);
    }
    if (take("(?>")) return group("(?>", depth);
    if (rest_.starts_with("(?") && !rest_.starts_with("(?:")) refuse(rest_.substr(0, 4));
    if (take("(?:") || take("(")) return group("(?:", depth);
    if (is_at("*+?{")) refuse(rest_.substr(0, 1));
    const auto set = named_set(/*in_class=*/false);
    return set ? set->atom() : character();
  }

  // The engines disagree on the cases of properties, and on whether one character, such as ß, matches two letters.
  void require_simple_cases(std::string_view inner) const {
    const std::string lower = lower_case(inner);
    const auto is_simple = [](char32_t point) {
      return (point >= 'a' && point <= 'z') || std::u32string_view(U"'’|[]").find(point) != std::u32string_view::npos;
    };
    const auto has = [&](const char* pair) { return lower.find(pair) != std::string::npos; };
    if (!std::ranges::all_of(code_points(lower), is_simple) || std::ranges::any_of(ligatures, has))
      refuse("(?i:" + std::string(inner) + ')');
  }

  std::string repeated(const std::string& unit) {
    if (!is_at("*+?{")) return unit;
    if (!take("{")) {
      std::string result = unit + take_bytes(1);
      return is_at("?+") ? result + take_bytes(1) : result;
    }
    const std::string counts = take_until('}');
    const std::string result = unit + '{' + counts + '}';
    const auto commas = std::ranges::count(counts, ',');
    if (counts.empty() || counts[0] == ',' || commas > 1 ||
        counts.find_first_not_of("0123456789,") != std::string::npos)
      refuse('{' + counts + '}');
    if (commas == 0 && is_at("?")) refuse('{' + counts + "}?");
    // To Oniguruma it is a further repeat, and not possessive.
    if (is_oniguruma_ && take("+")) return "(?:" + result + ")+";
    return is_at("?+") ? result + take_bytes(1) : result;
  }

  // After the opening bracket.
  CharacterSet bracketed(int depth) {
    if (depth > deepest) refuse("[[[");
    const bool is_negated = take("^");
    CharacterSet set = members(depth);
    while (take("&&")) set = {"", {"(?:(?=" + set.atom() + ')' + members(depth).atom() + ')'}};
    if (!take("]")) refuse("");
    return is_negated ? set.complement() : set;
  }

  CharacterSet members(int depth) {
    if (is_at("]") || rest_.starts_with("&&")) refuse(rest_.substr(0, 2));
    CharacterSet set;
    while (!is_at("]") && !rest_.starts_with("&&")) {
      for (const char* special : {"[:", "--", "~~"}) {
        if (rest_.starts_with(special)) refuse(special);
      }
      const auto inner = take("[") ? bracketed(depth + 1) : named_set(/*in_class=*/true);
      set.add(inner ? *inner : CharacterSet{character()});
      if (!is_at("-") || rest_.starts_with("-]") || rest_.starts_with("--")) continue;
      if (inner || rest_.starts_with("-[") || rest_.starts_with("-&&")) refuse(rest_.substr(0, 2));
      rest_.remove_prefix(1);
      set.items += '-' + character();
    }
    return set;
  }

  [[nodiscard]] CharacterSet word_set(bool in_class) const {
    if (!is_oniguruma_) return {word_characters};
    return {std::string(R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})") + (in_class ? "" : R"(\xb2\xb3\xb9\xbc-\xbe)")};
  }

  std::optional<CharacterSet> named_set(bool in_class) {
    for (const char* same : {R"(\s)", R"(\S)", R"(\d)", R"(\D)"}) {
      if (take(same)) return CharacterSet{same};
    }
    if (take(R"(\w)")) return word_set(in_class);
    if (take(R"(\W)")) return word_set(in_class).complement();
    if (!rest_.starts_with(R"(\p{)") && !rest_.starts_with(R"(\P{)")) return std::nullopt;
    const std::string opening = take_bytes(3);
    const std::string name = take_until('}');
    const auto is_letter = [](unsigned char letter) { return std::isalpha(letter) != 0 || letter == '_'; };
    if (name.empty() || !std::ranges::all_of(name, is_letter)) refuse(opening + name + '}');
    const bool is_category = name.size() <= 2 && std::string_view("CLMNPSZ").find(name[0]) != std::string_view::npos;
    // Anything else must be a script. Without "sc:", PCRE2 would add the characters that scripts share, such as 。
    const bool is_same = is_category || name == "Alphabetic" || name == "White_Space";
    return CharacterSet{opening + (is_same ? "" : "sc:") + name + '}'};
  }

  // Spelled so that it means itself, in brackets and out of them.
  std::string character() {
    const bool is_escaped = take("\\");
    if (is_escaped && is_at("nrtf")) return '\\' + take_bytes(1);
    if (is_escaped && take("v")) return R"(\x0b)";
    if (is_escaped && is_at("xu")) return numbered_character();
    std::string letter = take_bytes(1);
    while (!rest_.empty() && continues_character(rest_[0])) letter += take_bytes(1);
    const bool is_sign = letter.size() == 1 && (std::ispunct(letter[0]) != 0 || letter == " ");
    if (is_escaped && (!is_sign || letter == "<" || letter == ">")) refuse('\\' + letter);
    return is_sign ? '\\' + letter : letter;
  }

  std::string numbered_character() {
    const std::string_view start = rest_;
    const std::string digits = take("x{") ? take_until('}') : take_bytes(take_bytes(1) == "u" ? 4 : 2);
    // To Oniguruma, \x80 and above are bytes.
    const bool is_byte = !start.starts_with("x{") && digits.size() == 2 && digits[0] > '7';
    if (is_byte || digits.find_first_not_of("0123456789abcdefABCDEF") != std::string::npos)
      refuse('\\' + std::string(start.substr(0, start.size() - rest_.size())));
    return "\\x{" + digits + '}';
  }

  static constexpr std::array ligatures{"ss", "st", "ff", "fi", "fl"};

  std::string_view source_;
  std::string_view rest_;
  bool is_oniguruma_;
};

}  // namespace

std::string translated_pattern(std::string_view expression, PatternSyntax syntax) {
  return PatternTranslator(expression, syntax).whole();
}

}  // namespace kindling::detail
