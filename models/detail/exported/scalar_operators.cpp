#include <kindling/models/detail/exported/scalar_operators.hpp>

#include <algorithm>
#include <cmath>
#include <map>

#include <kindling/engine/base/error.hpp>

namespace kindling::detail::pt2 {
namespace {

// Sizes are far below 2^53, so doubles hold them exactly.
struct ScalarOperator {
  enum Result { like_arguments, integer, real, truth };

  size_t arguments;
  Result result;
  double (*function)(double, double);
};

const std::map<std::string, ScalarOperator>& scalar_operators() {
  using enum ScalarOperator::Result;
  static const std::map<std::string, ScalarOperator> all{
      {"_operator.add", {2, like_arguments, [](double a, double b) { return a + b; }}},
      {"_operator.sub", {2, like_arguments, [](double a, double b) { return a - b; }}},
      {"_operator.mul", {2, like_arguments, [](double a, double b) { return a * b; }}},
      {"_operator.truediv", {2, real, [](double a, double b) { return a / b; }}},
      {"_operator.floordiv", {2, like_arguments, [](double a, double b) { return std::floor(a / b); }}},
      {"_operator.mod", {2, like_arguments, [](double a, double b) { return a - b * std::floor(a / b); }}},
      {"_operator.pow", {2, like_arguments, [](double a, double b) { return std::pow(a, b); }}},
      {"_operator.lshift", {2, integer, [](double a, double b) { return a * std::exp2(b); }}},
      {"_operator.rshift", {2, integer, [](double a, double b) { return std::floor(a / std::exp2(b)); }}},
      {"_operator.neg", {1, like_arguments, [](double a, double) { return -a; }}},
      {"_operator.pos", {1, like_arguments, [](double a, double) { return a; }}},
      {"_operator.eq", {2, truth, [](double a, double b) -> double { return a == b; }}},
      {"_operator.ne", {2, truth, [](double a, double b) -> double { return a != b; }}},
      {"_operator.lt", {2, truth, [](double a, double b) -> double { return a < b; }}},
      {"_operator.le", {2, truth, [](double a, double b) -> double { return a <= b; }}},
      {"_operator.gt", {2, truth, [](double a, double b) -> double { return a > b; }}},
      {"_operator.ge", {2, truth, [](double a, double b) -> double { return a >= b; }}},
      {"_operator.and_",
       {2, like_arguments, [](double a, double b) { return static_cast<double>(std::llround(a) & std::llround(b)); }}},
      {"_operator.or_",
       {2, like_arguments, [](double a, double b) { return static_cast<double>(std::llround(a) | std::llround(b)); }}},
      {"math.trunc", {1, integer, [](double a, double) { return std::trunc(a); }}},
      {"math.floor", {1, integer, [](double a, double) { return std::floor(a); }}},
      {"math.ceil", {1, integer, [](double a, double) { return std::ceil(a); }}},
      {"torch.sym_int", {1, integer, [](double a, double) { return std::trunc(a); }}},
      {"torch.sym_float", {1, real, [](double a, double) { return a; }}},
      {"torch.sym_not", {1, truth, [](double a, double) -> double { return a == 0; }}},
      {"torch.sym_max", {2, like_arguments, [](double a, double b) { return std::max(a, b); }}},
      {"torch.sym_min", {2, like_arguments, [](double a, double b) { return std::min(a, b); }}},
      {"torch.sym_sqrt", {1, real, [](double a, double) { return std::sqrt(a); }}},
      {"torch._sym_sqrt", {1, real, [](double a, double) { return std::sqrt(a); }}}};
  return all;
}

c10::IValue apply_to(const ScalarOperator& op, const Stack& arguments) {
  const double value = op.function(arguments.front().toScalar().toDouble(), arguments.back().toScalar().toDouble());
  const bool has_real = std::ranges::any_of(arguments, &c10::IValue::isDouble);
  if (op.result == ScalarOperator::truth) return value != 0;
  if (op.result == ScalarOperator::real) return value;
  // An integer to a negative power is a real number.
  if (op.result == ScalarOperator::like_arguments && (has_real || value != std::floor(value))) return value;
  if (!(std::abs(value) < 0x1p63)) throw InputError("arithmetic on sizes has overflowed, or divided by 0");
  return static_cast<int64_t>(value);
}

}  // namespace

std::function<void(Stack&)> scalar_operator(const std::string& target, size_t arguments) {
  if (target == "torch.sym_ite" && arguments == 3)
    return [](Stack& stack) { stack = {stack[stack[0].toScalar().toBool() ? 1 : 2]}; };
  const auto found = scalar_operators().find(target);
  if (found == scalar_operators().end() || found->second.arguments != arguments) return nullptr;
  return [op = found->second](Stack& stack) { stack = {apply_to(op, stack)}; };
}

}  // namespace kindling::detail::pt2
