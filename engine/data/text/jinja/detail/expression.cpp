#include <kindling/engine/data/text/jinja/detail/expression.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <ranges>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/detail/excerpt.hpp>

namespace kindling::detail::jinja {
namespace {

bool is_in_name(char letter) { return std::isalnum(static_cast<uint8_t>(letter)) != 0 || letter == '_'; }
bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_quote(char letter) { return letter == '"' || letter == '\''; }

Expression constant(Value value) {
  return [value = std::move(value)](Context&) { return value; };
}

Expression negated(Expression value) {
  return [value = std::move(value)](Context& context) { return Value(!value(context).is_true()); };
}

// "or" if a left value that is true `decides`, and otherwise "and".
Expression combined(Expression left, Expression right, bool decides) {
  return [left = std::move(left), right = std::move(right), decides](Context& context) {
    const Value first = left(context);
    return first.is_true() == decides ? first : right(context);
  };
}

// In Python, these would be an object's methods and not its members.
bool names_method(std::string_view name) {
  return name == "items" || name == "keys" || name == "values" || name == "get";
}

}  // namespace

Value Context::variable(std::string_view name) const {
  for (const Variables& scope : std::views::reverse(scopes)) {
    if (const auto found = scope.find(name); found != scope.end()) return found->second;
  }
  return is_function(name) || macros.contains(name) ? Value(true) : Value();
}

void Context::count_step() {
  if (++steps > 1'000'000) throw InputError("it takes more than the limit of a million steps");
}

char ExpressionReader::peek() {
  rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(" \t\n")));
  return rest.empty() ? '\0' : rest.front();
}

bool ExpressionReader::take(std::string_view token) {
  peek();
  if (!rest.starts_with(token)) return false;
  const std::string_view after = rest.substr(token.size());
  if (is_in_name(token.back()) && !after.empty() && is_in_name(after.front())) return false;
  // These may also begin the end of a tag.
  if (token == "%" && after.starts_with('}')) return false;
  if ((token == "-" || token == "+") && (after.starts_with("%}") || after.starts_with("}}"))) return false;
  rest = after;
  return true;
}

void ExpressionReader::expect(std::string_view token) {
  if (!take(token)) refuse(in_quotes(rest.substr(0, rest.find('\n'))), ", where it expects \"", token, '"');
}

std::string ExpressionReader::name() {
  if (!is_in_name(peek())) refuse(in_quotes(rest.substr(0, rest.find('\n'))), ", where it expects a name");
  const size_t size = std::ranges::find_if_not(rest, is_in_name) - rest.begin();
  return std::string(std::exchange(rest, rest.substr(size)).substr(0, size));
}

void ExpressionReader::count_link() {
  if (++links_ > 300) throw InputError("an expression has more than 300 operators");
}

Expression ExpressionReader::expression(bool conditional) {
  const Nesting nesting(depth);
  Expression value = logic("or");
  while (conditional && take("if")) {
    count_link();
    Expression condition = logic("or");
    value = [value, condition, other = take("else") ? expression() : constant({})](Context& context) {
      return condition(context).is_true() ? value(context) : other(context);
    };
  }
  return value;
}

Expression ExpressionReader::logic(std::string_view word) {
  const auto operand = [&] { return word == "or" ? logic("and") : negation(); };
  Expression value = operand();
  while (take(word)) {
    count_link();
    value = combined(std::move(value), operand(), word == "or");
  }
  return value;
}

Expression ExpressionReader::negation() {
  if (!take("not")) return binary(0);
  const Nesting nesting(depth);
  return negated(negation());
}

Expression ExpressionReader::binary(size_t level) {
  static const std::array<std::vector<std::string_view>, 4> levels{
      {{"==", "!=", "<=", ">=", "<", ">", "in", "not"}, {"+", "-"}, {"~"}, {"//", "/", "*", "%"}}};
  if (level == levels.size()) return unary(/*with_filters=*/true);
  Expression value = binary(level + 1);
  for (Expression compared;;) {
    const auto found = std::ranges::find_if(levels.at(level), [this](std::string_view each) { return take(each); });
    if (found == levels.at(level).end()) return value;
    count_link();
    const bool negates = *found == "not";
    if (negates) expect("in");
    Expression right = binary(level + 1);
    Expression link = [left = compared ? compared : value, right,
                       operation = negates ? "in" : *found](Context& context) {
      context.count_step();
      return operate(operation, left(context), right(context));
    };
    if (negates) link = negated(std::move(link));
    // "a < b < c" is "a < b and b < c".
    value = compared ? combined(std::move(value), std::move(link), /*decides=*/false) : std::move(link);
    if (level == 0) compared = std::move(right);
  }
}

Expression ExpressionReader::unary(bool with_filters) {
  const Nesting nesting(depth);
  Expression value;
  if (take("-")) {
    value = [operand = unary(false)](Context& context) { return operate("-", 0, operand(context)); };
  } else {
    value = postfix(primary());
  }
  while (with_filters) {
    if (take("is")) {
      value = test(std::move(value));
    } else if (take("|")) {
      const std::string filter = name();
      value = [filter, subject = std::move(value), given = arguments()](Context& context) {
        return apply_filter(filter, subject(context), given(context));
      };
    } else {
      break;
    }
    count_link();
  }
  return value;
}

Expression ExpressionReader::test(Expression value) {
  const bool negates = take("not");
  const std::string tested = name();
  // One argument needs no brackets.
  ExpressionReader ahead = *this;
  const bool has_bare_argument = (is_in_name(peek()) || is_quote(peek()) || peek() == '[') && !ahead.take("else") &&
                                 !ahead.take("or") && !ahead.take("and");
  ArgumentList given = arguments();
  if (has_bare_argument) given = [one = postfix(primary())](Context& context) { return Arguments{{one(context)}}; };
  return [=, subject = std::move(value)](Context& context) {
    return Value(passes_test(tested, subject(context), given(context)) != negates);
  };
}

Expression ExpressionReader::primary() {
  if (is_quote(peek())) {
    std::string text;
    while (is_quote(peek())) text += string_literal();
    return constant(text);
  }
  if (take("(")) return collection(")");
  if (take("[")) return collection("]");
  if (take("{")) return collection("}");
  std::string word = name();
  if (is_digit(word.front())) {
    if (rest.size() > 1 && rest[0] == '.' && is_digit(rest[1]) && take(".")) word += '.' + name();
    if (!Json::accept(word)) refuse("the number ", in_quotes(word));
    return constant(Json::parse(word));
  }
  if (word == "true" || word == "True" || word == "false" || word == "False") return constant(word.size() == 4);
  if (word == "none" || word == "None") return constant(Json());
  if (peek() != '(') return [word](Context& context) { return context.variable(word); };
  return [word, given = arguments()](Context& context) {
    const auto macro = context.macros.find(word);
    if (macro == context.macros.end()) return call_function(word, given(context), context.now);
    return std::function(macro->second)(context, given(context));  // A copy, since it may define itself anew.
  };
}

// A list, a tuple, an object, or an expression in brackets.
Expression ExpressionReader::collection(std::string_view closing) {
  const bool is_object = closing == "}";
  std::vector<Expression> parts;
  while (!take(closing)) {
    parts.push_back(expression());
    if (is_object) {
      expect(":");
      parts.push_back(expression());
    }
    if (take(",")) continue;
    expect(closing);
    if (closing == ")" && parts.size() == 1) return parts.front();
    break;
  }
  return [parts, is_object](Context& context) {
    Json whole = is_object ? Json::object() : Json::array();
    for (size_t i = 0; i < parts.size(); ++i) {
      const Value part = parts[i](context);
      is_object ? static_cast<void>(whole[part.string()] = *parts[++i](context)) : whole.push_back(*part);
    }
    return Value(std::move(whole));
  };
}

Expression ExpressionReader::postfix(Expression value) {
  for (; peek() == '[' || peek() == '.'; count_link()) {
    if (take("[")) {
      value = subscript(std::move(value));
      continue;
    }
    expect(".");
    const std::string member = name();
    if (peek() == '(') {
      value = [member, owner = std::move(value), given = arguments()](Context& context) {
        return call_method(member, owner(context), given(context));
      };
    } else {
      const bool is_index = is_digit(member.front()) && Json::accept(member);
      value = [member, key = is_index ? Value(Json::parse(member)) : member,
               owner = std::move(value)](Context& context) {
        const Value whole = owner(context);
        if (whole->is_object() && names_method(member)) refuse("the method ", in_quotes(member), " as a value");
        return whole[key];
      };
    }
  }
  return value;
}

Expression ExpressionReader::subscript(Expression value) {
  std::vector<Expression> bounds;
  while (bounds.empty() || (bounds.size() < 3 && take(":")))
    bounds.push_back(peek() == ':' || peek() == ']' ? constant(Json()) : expression());
  expect("]");
  if (bounds.size() == 2) bounds.push_back(constant(Json()));
  return [whole = std::move(value), bounds](Context& context) {
    if (bounds.size() == 1) return whole(context)[bounds[0](context)];
    return whole(context).slice(bounds[0](context), bounds[1](context), bounds[2](context));
  };
}

// There are none unless a bracket is next.
ExpressionReader::ArgumentList ExpressionReader::arguments() {
  std::vector<std::pair<std::string, Expression>> all;
  for (const bool is_open = take("("); is_open && !take(")");) {
    ExpressionReader ahead = *this;
    const std::string key = is_in_name(peek()) ? ahead.name() : "";
    const bool is_named = !key.empty() && !ahead.take("==") && ahead.take("=");
    if (is_named) rest = ahead.rest;
    all.emplace_back(is_named ? key : "", expression());
    if (peek() != ')') expect(",");
  }
  return [all](Context& context) {
    Arguments given;
    for (const auto& [key, value] : all)
      (key.empty() ? given.placed.emplace_back() : given.named.emplace_back(key, Value()).second) = value(context);
    return given;
  };
}

std::string ExpressionReader::string_literal() {
  constexpr std::string_view escapes = "nrt\\'\"";
  constexpr std::string_view meanings = "\n\r\t\\'\"";
  std::string text;
  size_t i = 1;
  for (; i + 1 < rest.size() && rest[i] != rest.front(); ++i) {
    if (rest[i] != '\\') {
      text += rest[i];
    } else if (const size_t escape = escapes.find(rest[++i]); escape != std::string_view::npos) {
      text += meanings[escape];
    } else if (const std::string unicode = c10::str("\"\\", rest.substr(i, 5), '"');
               rest[i] == 'u' && Json::accept(unicode)) {
      text += Json::parse(unicode).get<std::string>();
      i += 4;
    } else if (std::ispunct(static_cast<uint8_t>(rest[i])) != 0) {
      text += rest.substr(i - 1, 2);
    } else {
      refuse("the escape in ", in_quotes(rest.substr(i - 1)));
    }
  }
  if (i >= rest.size() || rest[i] != rest.front()) throw InputError("a quote is not closed");
  rest.remove_prefix(i + 1);
  return text;
}

}  // namespace kindling::detail::jinja
