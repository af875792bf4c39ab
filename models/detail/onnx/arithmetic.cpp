// Element-wise operators and reductions.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include <ATen/ops/result_type.h>

#include <kindling/models/detail/onnx/translations.hpp>

namespace kindling::detail::onnx {
namespace {

using Formula = Value (*)(const Value& x, const Call& call);
using NamePairs = std::initializer_list<std::pair<const char*, const char*>>;

Value times(const Value& x, double factor) { return factor == 1 ? x : x * factor; }

Value gelu(const Value& x, const Call& call) {
  if (call["approximate"].toStringView() == "none") return x * 0.5 * ((x / std::numbers::sqrt2).op("Erf") + 1.0);
  const Value inner = (x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi);
  return x * 0.5 * (inner.op("Tanh") + 1.0);
}

Value elu(const Value& x, const Call& call) {
  const Value below = (times(x, call.number("input_scale", 1)).op("Exp") - 1.0) * call.number("alpha", 1);
  return times(x.where(x.op("Greater", {0.0}), below), call.number("scale", 1));
}

Value clamp(const Value& x, const Call& call) {
  Value result = x;
  for (const auto& [bound, type] : NamePairs{{"min", "Max"}, {"min_val", "Max"}, {"max", "Min"}, {"max_val", "Min"}}) {
    if (call.has(bound)) result = result.op(type, {call.in(bound)});
  }
  return result;
}

Value softplus(const Value& x, const Call& call) {
  const double beta = call.number("beta", 1);
  const Value scaled = times(x, beta);
  return x.where(scaled.op("Greater", {call.number("threshold", 20)}), times(scaled.op("Softplus"), 1 / beta));
}

// LibTorch rounds a number that it adds or takes a remainder by, but not a factor or a divisor.
Value rounded_other(const Call& call) { return call.in("other", call.result().scalar_type()).to(call.dtype()); }

// It has the sign of the divisor.
Value modulo(const Value& x, const Value& divisor) {
  if (!at::isFloatingType(x.dtype)) return x.op("Mod", {divisor});
  const Value rest = x.op("Mod", {divisor}, {{"fmod", int64_t{1}}});
  return (rest + divisor).where((rest.op("Sign") * divisor).op("Less", {0.0}), rest);
}

// The floor of the rounded quotient would make 10 of 1.0 // 0.1, which is 9.
Value floor_divide(const Value& x, const Call& call) {
  const Value other = call.in("other");
  if (!at::isFloatingType(x.dtype)) return (x.to(at::kLong) - modulo(x, other).to(at::kLong)) / other.to(at::kLong);
  const Value rest = x.op("Mod", {other}, {{"fmod", int64_t{1}}});
  const Value quotient = ((x - rest) / other).op("Round") - (rest.op("Sign") * other).op("Less", {0.0}).to(x.dtype);
  return (x / other).where(other.op("Equal", {0.0}), quotient);
}

Value divide(const Value& x, const Call& call) {
  if (call.has("rounding_mode") && call["rounding_mode"].toStringView() == "floor") return floor_divide(x, call);
  Value quotient = x / call.in("other");
  if (!call.has("rounding_mode") || !at::isFloatingType(x.dtype)) return quotient;
  return quotient.op("Ceil").where(quotient.op("Less", {0.0}), quotient.op("Floor"));
}

void add_formulas(Translations& all) {
  const std::initializer_list<std::pair<const char*, Formula>> formulas{
      {"add", [](const Value& x, const Call& c) { return x + times(rounded_other(c), c.number("alpha", 1)); }},
      {"sub", [](const Value& x, const Call& c) { return x - times(rounded_other(c), c.number("alpha", 1)); }},
      {"rsub", [](const Value& x, const Call& c) { return rounded_other(c) - times(x, c.number("alpha", 1)); }},
      {"mul", [](const Value& x, const Call& c) { return x * c.in("other"); }},
      {"div", divide},
      {"floor_divide", floor_divide},
      {"remainder", [](const Value& x, const Call& c) { return modulo(x, rounded_other(c)); }},
      {"maximum", [](const Value& x, const Call& c) { return x.op("Max", {c.in("other")}); }},
      {"minimum", [](const Value& x, const Call& c) { return x.op("Min", {c.in("other")}); }},
      {"addcmul", [](const Value& x,
                     const Call& c) { return x + times(c.in("tensor1") * c.in("tensor2"), c.number("value", 1)); }},
      {"clamp", clamp},
      {"clamp_min", clamp},
      {"clamp_max", clamp},
      {"hardtanh", clamp},
      {"masked_fill", [](const Value& x, const Call& c) { return c.in("value").where(c.in("mask", at::kBool), x); }},
      {"rsqrt", [](const Value& x, const Call&) { return x.op("Sqrt").op("Reciprocal"); }},
      // In float32, the 1 would swallow a small number.
      {"log1p", [](const Value& x, const Call&) { return (x.to(at::kDouble) + 1.0).op("Log"); }},
      {"expm1", [](const Value& x, const Call&) { return x.to(at::kDouble).op("Exp") - 1.0; }},
      {"floor", [](const Value& x, const Call&) { return at::isFloatingType(x.dtype) ? x.op("Floor") : x; }},
      {"ceil", [](const Value& x, const Call&) { return at::isFloatingType(x.dtype) ? x.op("Ceil") : x; }},
      {"sign", [](const Value& x, const Call&) { return x.op("Sign").where(x.op("Equal", {x}), x.like(0)); }},
      {"relu", [](const Value& x, const Call&) { return x.dtype == at::kLong ? x.op("Max", {0.0}) : x.op("Relu"); }},
      {"gelu", gelu},
      {"elu", elu},
      {"silu", [](const Value& x, const Call&) { return x * x.op("Sigmoid"); }},
      {"log_sigmoid", [](const Value& x, const Call&) { return x.op("Neg").op("Softplus").op("Neg"); }},
      {"hardsigmoid", [](const Value& x, const Call&) { return x.op("HardSigmoid", {}, {{"alpha", 1.0F / 6}}); }},
      {"leaky_relu",
       [](const Value& x, const Call& c) {
         return x.op("LeakyRelu", {}, {{"alpha", static_cast<float>(c.number("negative_slope", 0))}});
       }},
      {"_prelu_kernel", [](const Value& x, const Call& c) { return x.op("PRelu", {c.in("weight")}); }},
      {"softplus", softplus},
      {"softmax", [](const Value& x, const Call& c) { return x.op("Softmax", {}, {{"axis", c.dim()}}); }},
      {"log_softmax", [](const Value& x, const Call& c) { return x.op("LogSoftmax", {}, {{"axis", c.dim()}}); }},
      {"cumsum", [](const Value& x, const Call& c) { return x.op("CumSum", {c.in("dim", at::kLong)}); }}};
  for (const auto& [name, formula] : formulas)
    all[name] = {[formula = formula](const Call& c) { return formula(c.input(), c); }};
  all["_softmax"] = all["softmax"];
  all["_log_softmax"] = all["log_softmax"];
  all["pow"] = {[](const Call& c) { return c.in("self").op("Pow", {c.in("exponent")}); }};
  all["where"] = {[](const Call& c) {
    if (!c.has("other")) throw Unsupported(" with only a condition");
    return c.in("self").where(c.in("condition", at::kBool), c.in("other"));
  }};
  for (const auto& [name, type] : NamePairs{{"abs", "Abs"},

                                            {"cos", "Cos"},
                                            {"erf", "Erf"},
                                            {"exp", "Exp"},

                                            {"log", "Log"},
                                            {"hardswish", "HardSwish"},
                                            {"mish", "Mish"},
                                            {"neg", "Neg"},

                                            {"reciprocal", "Reciprocal"},

                                            {"sigmoid", "Sigmoid"},
                                            {"sin", "Sin"},
                                            {"sqrt", "Sqrt"},
                                            {"tanh", "Tanh"}}) {
    all[name] = {[type = type](const Call& c) { return c.input().op(type); }};
  }
}

Value compare(const Call& call, const char* type) {
  const c10::IValue other = call["other"];
  const at::ScalarType dtype = other.isTensor() ? at::result_type(call.self(), other.toTensor())
                                                : at::result_type(call.self(), other.toScalar());
  return call.in("self", dtype).op(type, {call.in("other", dtype)});
}

void add_logic(Translations& all) {
  for (const auto& [name, type] :
       NamePairs{{"eq", "Equal"}, {"lt", "Less"}, {"le", "LessOrEqual"}, {"gt", "Greater"}, {"ge", "GreaterOrEqual"}}) {
    all[name] = {[type = type](const Call& c) { return compare(c, type); }};
  }
  all["ne"] = {[](const Call& c) { return compare(c, "Equal").op("Not"); }};
  all["isnan"] = {[](const Call& c) { return c.value_of(c.self()).op("Equal", {c.value_of(c.self())}).op("Not"); }};
  for (const auto& [name, type] : NamePairs{{"and", "And"}, {"or", "Or"}, {"xor", "Xor"}, {"not", "Not"}}) {
    const auto logical = [type = type](const Call& c) {
      const Value x = c.in("self", at::kBool);
      return c.has("other") ? x.op(type, {c.in("other", at::kBool)}) : x.op(type);
    };
    all[std::string("logical_") + name] = {logical};
    all[std::string("bitwise_") + name] = {[logical](const Call& c) {
      if (c.result().scalar_type() != at::kBool) throw Unsupported(" on integers");
      return logical(c);
    }};
  }
}

// The dimensions that a reduction goes over. With none given, it goes over all.
Integers reduced_dimensions(const Call& call) {
  if (call["dim"].isInt()) return {call.dim()};
  Integers dimensions = call.has("dim") ? call["dim"].toIntVector() : Integers();
  if (!dimensions.empty()) return dimensions;
  dimensions.resize(call.self().dim());
  std::iota(dimensions.begin(), dimensions.end(), 0);
  return dimensions;
}

Value reduce(const Value& x, const char* type, const Call& call) {
  return x.op(type, {reduced_dimensions(call)}, {{"keepdims", int64_t{call.flag("keepdim")}}});
}

Value place_of_extreme(const char* type, const Call& call) {
  if (!call.has("dim")) throw Unsupported(" without a dimension");
  return call.value_of(call.self()).op(type, {}, {{"axis", call.dim()}, {"keepdims", int64_t{call.flag("keepdim")}}});
}

Value variance(const Call& call) {
  const Value x = call.input();
  const Value centred = x - x.op("ReduceMean", {reduced_dimensions(call)});
  const double correction = call.has("unbiased") ? (call.flag("unbiased") ? 1 : 0) : call.number("correction", 1);
  const int64_t count = call.self().numel() / call.result().numel();
  return reduce(centred * centred, "ReduceSum", call) / std::max(0.0, static_cast<double>(count) - correction);
}

void add_reductions(Translations& all) {
  for (const auto& [name, type] : NamePairs{{"sum", "ReduceSum"},
                                            {"mean", "ReduceMean"},
                                            {"prod", "ReduceProd"},
                                            {"amax", "ReduceMax"},
                                            {"amin", "ReduceMin"},

                                            {"logsumexp", "ReduceLogSumExp"}}) {
    all[name] = {[type = type](const Call& c) { return reduce(c.input(), type, c); }};
  }
  for (const auto& [name, type] : NamePairs{{"any", "ReduceMax"}, {"all", "ReduceMin"}})
    all[name] = {[type = type](const Call& c) { return reduce(c.in("self", at::kBool), type, c); }};
  for (const auto& [name, type] : NamePairs{{"max", "Max"}, {"min", "Min"}}) {
    const auto place = [type = std::string("Arg") + type](const Call& c) { return place_of_extreme(type.c_str(), c); };
    all[std::string("arg") + name] = {place};
    all[name] = {[place, type = std::string(type)](const Call& c) {
                   if (c.has("other")) return c.input().op(type, {c.in("other")});
                   return c.index == 0 ? reduce(c.input(), ("Reduce" + type).c_str(), c) : place(c);
                 },
                 /*gives_all_results=*/true};
  }
  all["var"] = {variance};
  all["std"] = {[](const Call& c) { return variance(c).op("Sqrt"); }};
  all["linalg_vector_norm"] = all["norm"] = {[](const Call& c) {
    const double order = c["p"].isString() ? 2 : c.number("ord", c.number("p", 2));
    if (order != 1 && order != 2) throw Unsupported(" of order ", order);
    return reduce(c.input(), order == 1 ? "ReduceL1" : "ReduceL2", c);
  }};
}

}  // namespace

void add_arithmetic(Translations& all) {
  add_formulas(all);
  add_logic(all);
  add_reductions(all);
}

}  // namespace kindling::detail::onnx
