#include <kindling/models/detail/exported/size_expression.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

namespace kindling::detail::pt2 {
namespace {

constexpr double unknown = std::numeric_limits<double>::quiet_NaN();

struct Infix {
  std::string_view text;
  int precedence;
  /// The function that SymPy writes for it.
  std::string_view function;
  double (*apply)(double, double);
};

// One that begins another comes after it.
constexpr std::array infixes{Infix{"or ", 1, "Or", [](double a, double b) -> double { return a != 0 || b != 0; }},
                             Infix{"and ", 2, "And", [](double a, double b) -> double { return a != 0 && b != 0; }},
                             Infix{"==", 4, "Equality", [](double a, double b) -> double { return a == b; }},
                             Infix{"!=", 4, "Unequality", [](double a, double b) -> double { return a != b; }},
                             Infix{"<=", 4, "LessThan", [](double a, double b) -> double { return a <= b; }},
                             Infix{">=", 4, "GreaterThan", [](double a, double b) -> double { return a >= b; }},
                             Infix{"<", 4, "StrictLessThan", [](double a, double b) -> double { return a < b; }},
                             Infix{">", 4, "StrictGreaterThan", [](double a, double b) -> double { return a > b; }},
                             Infix{"+", 5, "Add", [](double a, double b) { return a + b; }},
                             Infix{"-", 5, "", [](double a, double b) { return a - b; }},
                             Infix{"**", 8, "Pow", [](double a, double b) { return std::pow(a, b); }},
                             Infix{"*", 6, "Mul", [](double a, double b) { return a * b; }},
                             Infix{"//", 6, "FloorDiv", [](double a, double b) { return std::floor(a / b); }},
                             Infix{"/", 6, "Rational", [](double a, double b) { return a / b; }},
                             Infix{"%", 6, "Mod", [](double a, double b) { return a - b * std::floor(a / b); }}};

double apply_function(std::string_view name, const std::vector<double>& arguments) {
  name.remove_prefix(name.find_last_of("._") + 1);  // As in math.floor and torch.sym_max.
  if (name == "Integer" || name == "float") return arguments[0];
  if (name == "floor") return std::floor(arguments[0]);
  if (name == "ceil") return std::ceil(arguments[0]);
  if (name == "trunc" || name == "int") return std::trunc(arguments[0]);
  if (name == "max" || name == "Max") return std::ranges::max(arguments);
  if (name == "min" || name == "Min") return std::ranges::min(arguments);
  const auto infix = std::ranges::find(infixes, name, &Infix::function);
  if (name.empty() || infix == infixes.end()) return unknown;
  return std::accumulate(arguments.begin() + 1, arguments.end(), arguments[0], infix->apply);
}

// Computes while it parses.
class SizeParser {
 public:
  SizeParser(std::string_view text, const SizeValues& values) : rest_(text), values_(values) {}

  double whole() {
    const double value = expression(0);
    return has_failed_ || !rest_.empty() ? unknown : value;
  }

 private:
  static constexpr int max_depth = 100;

  bool take(std::string_view text) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  void expect(std::string_view text) { has_failed_ |= !take(text); }

  // Takes what comes before `end`, and `end`.
  std::string_view take_until(char end) {
    const std::string_view taken = rest_.substr(0, rest_.find(end));
    rest_.remove_prefix(taken.size());
    expect({&end, 1});
    return taken;
  }

  double checked(double value) {
    has_failed_ |= std::isnan(value);
    return value;
  }

  double variable(const std::string& name) {
    const auto found = values_.find(name);
    return checked(found == values_.end() ? unknown : found->second);
  }

  // Takes only operators that bind more tightly than `precedence`.
  double expression(int precedence) {
    if (has_failed_ || ++depth_ > max_depth) return checked(unknown);
    double value = operand();
    while (take("") && !has_failed_) {
      const auto next = std::ranges::find_if(infixes, [&](const Infix& each) { return rest_.starts_with(each.text); });
      if (next == infixes.end() || next->precedence <= precedence) break;
      rest_.remove_prefix(next->text.size());
      value = checked(next->apply(value, expression(next->precedence)));
    }
    --depth_;
    return value;
  }

  double operand() {
    if (take("not ")) return expression(3) == 0 ? 1 : 0;
    if (take("-")) return -expression(7);
    if (take("True")) return 1;
    if (take("False")) return 0;
    if (take("L[")) return size_of_input();
    if (take("Symbol('")) {
      const double value = variable(std::string(take_until('\'')));
      take_until(')');
      return value;
    }
    if (take("(")) {
      const double value = expression(0);
      expect(")");
      return value;
    }
    double number = 0;
    const auto [end, failure] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (failure != std::errc()) return function_call();
    rest_.remove_prefix(end - rest_.data());
    return checked(number);
  }

  // The rest of L['x'].size()[1]. The graph calls an input that is L['batch']['x'] batch_x.
  double size_of_input() {
    std::string input;
    do {
      std::string key(take_until(']'));
      std::erase(key, '\'');
      if (key != "kwargs") input += (input.empty() ? "" : "_") + key;
    } while (take("["));
    expect(".size()[");
    return variable(input + ' ' + std::string(take_until(']')));
  }

  double function_call() {
    const std::string_view name = take_until('(');
    std::vector<double> arguments{expression(0)};
    while (take(",")) arguments.push_back(expression(0));
    expect(")");
    return checked(apply_function(name, arguments));
  }

  std::string_view rest_;
  const SizeValues& values_;
  int depth_ = 0;
  bool has_failed_ = false;
};

}  // namespace

std::string size_name(std::string_view input, size_t dimension) {
  return std::string(input) + ' ' + std::to_string(dimension);
}

double evaluate_sizes(std::string_view text, const SizeValues& values) { return SizeParser(text, values).whole(); }

}  // namespace kindling::detail::pt2
