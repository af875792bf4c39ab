#pragma once

#include <functional>

#include <kindling/engine/data/text/jinja/detail/builtins.hpp>

namespace kindling::detail::jinja {

using Variables = std::map<std::string, Value, std::less<>>;

/// What one rendering knows.
struct Context {
  [[nodiscard]] Value variable(std::string_view name) const;
  /// Throws once the rendering has taken too long.
  void count_step();

  /// The outermost first.
  std::vector<Variables> scopes;
  /// As for `call_function`.
  int64_t now;
  std::map<std::string, std::function<Value(Context&, const Arguments&)>, std::less<>> macros{};
  int64_t steps = 0;
  int depth = 0;
};

using Expression = std::function<Value(Context&)>;

/// Counts a level for as long as it lives, and throws past the limit, before the stack would overflow.
class Nesting {
 public:
  explicit Nesting(int& depth) : depth_(depth) {
    if (++depth_ > max_nesting) throw InputError("it is nested more than ", max_nesting, " deep");
  }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --depth_; }

 private:
  int& depth_;
};

/// Reads what stands inside a template's tags, and passes over the white space there.
class ExpressionReader {
 public:
  explicit ExpressionReader(std::string_view source) : rest(source) {}

  /// Without `conditional`, it ends before an "if".
  Expression expression(bool conditional = true);
  std::string name();
  /// Takes that word or symbol if it is next.
  bool take(std::string_view token);
  void expect(std::string_view token);

  /// What is still to be read.
  std::string_view rest;
  int depth = 0;

 private:
  using ArgumentList = std::function<Arguments(Context&)>;

  Expression logic(std::string_view word);
  Expression negation();
  Expression binary(size_t level);
  Expression unary(bool with_filters);
  Expression primary();
  Expression postfix(Expression value);
  Expression subscript(Expression value);
  Expression test(Expression value);
  Expression collection(std::string_view closing);
  ArgumentList arguments();
  std::string string_literal();
  /// The next character, or NUL at the end.
  char peek();
  /// Called for each link of a chain of operators, which is evaluated by recursion.
  void count_link();

  int links_ = 0;
};

}  // namespace kindling::detail::jinja
