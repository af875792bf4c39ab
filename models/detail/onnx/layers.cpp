// Products, convolutions, normalization and attention.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include <ATen/ops/full.h>
#include <ATen/ops/ones.h>

#include <kindling/models/detail/onnx/translations.hpp>

namespace kindling::detail::onnx {
namespace {

Value linear(const Call& call) {
  const Value x = call.input();
  if (call.self().dim() == 2 && call["weight"].toTensor().dim() == 2 && call.has("bias") && at::isFloatingType(x.dtype))
    return x.op("Gemm", {call.in("weight"), call.in("bias")}, {{"transB", int64_t{1}}});
  const Value product = x.op("MatMul", {call.in("weight").op("Transpose")});
  return call.has("bias") ? product + call.in("bias") : product;
}

Value product_plus_bias(const Call& call, const char* left, const char* right) {
  Value product = call.in(left).op("MatMul", {call.in(right)});
  if (const double alpha = call.number("alpha", 1); alpha != 1) product = product * alpha;
  const double beta = call.number("beta", 1);
  if (beta == 0) return product;
  return product + (beta == 1 ? call.input() : call.input() * beta);
}

// ONNX Runtime takes no output_padding as large as the stride, which dilation allows. So this pads the whole result.
Value transposed_by_padding(const Call& call, Attributes attributes, const Integers& added) {
  Integers pads = std::get<Integers>(attributes.extract("pads").mapped());
  std::ranges::transform(pads, pads.begin(), std::negate());
  for (size_t i = 0; i < added.size(); ++i) pads[added.size() + i] += added[i];
  Integers axes(added.size());
  std::iota(axes.begin(), axes.end(), 2);
  Value result = call.input().op("ConvTranspose", {call.in("weight")}, attributes).op("Pad", {pads, 0.0, axes});
  Integers per_channel(added.size() + 1, 1);
  per_channel[0] = -1;
  return call.has("bias") ? result + call.in("bias").reshape(per_channel) : result;
}

Value convolution(const Call& call) {
  if (!at::isFloatingType(call.dtype())) throw Unsupported(" on integers");
  const int64_t dimensions = call.self().dim() - 2;
  const Integers padding = call.per_dimension("padding", dimensions);
  const Integers strides = call.per_dimension("stride", dimensions);
  Integers pads = padding;
  pads.insert(pads.end(), padding.begin(), padding.end());
  Attributes attributes{{"pads", pads},
                        {"strides", strides},
                        {"dilations", call.per_dimension("dilation", dimensions)},
                        {"group", call["groups"].toInt()}};
  if (call.flag("transposed")) {
    const Integers added = call.per_dimension("output_padding", dimensions);
    if (!std::ranges::equal(added, strides, std::less())) return transposed_by_padding(call, attributes, added);
    attributes["output_padding"] = added;
  }
  std::vector<Operand> weights{call.in("weight")};
  if (call.has("bias")) weights.emplace_back(call.in("bias"));
  return call.input().op(call.flag("transposed") ? "ConvTranspose" : "Conv", weights, attributes);
}

Value weight_or(const Call& call, const char* name, double fallback, at::IntArrayRef shape) {
  return call.has(name) ? call.in(name) : call.graph.constant(at::full(shape, fallback, call.dtype()));
}

Attributes epsilon_of(const Call& call) { return {{"epsilon", static_cast<float>(call.number("eps", 0))}}; }

Value batch_norm(const Call& call) {
  if (call.flag("training") || !call.has("running_mean")) throw Unsupported(" by the statistics of the batch");
  const int64_t channels = call.self().size(1);
  return call.input().op("BatchNormalization",
                         {weight_or(call, "weight", 1, channels), weight_or(call, "bias", 0, channels),
                          call.in("running_mean"), call.in("running_var")},
                         epsilon_of(call));
}

Value layer_norm(const Call& call) {
  const Integers shape = call["normalized_shape"].toIntVector();
  Attributes attributes = epsilon_of(call);
  attributes["axis"] = -std::ssize(shape);
  return call.input().op("LayerNormalization", {weight_or(call, "weight", 1, shape), weight_or(call, "bias", 0, shape)},
                         attributes);
}

Value rms_norm(const Call& call) {
  const Integers shape = call["normalized_shape"].toIntVector();
  Integers axes(shape.size());
  std::iota(axes.begin(), axes.end(), -std::ssize(shape));
  const Value x = call.input();
  const Value mean_square = (x * x).op("ReduceMean", {axes});
  const double epsilon =
      x.dtype == at::kDouble ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
  return x / (mean_square + call.number("eps", epsilon)).op("Sqrt") * weight_or(call, "weight", 1, shape);
}

Value group_norm(const Call& call, int64_t groups) {
  const at::Tensor ones = at::ones(groups, call.dtype());
  const Value normalized =
      call.input()
          .reshape({0, groups, -1})
          .op("InstanceNormalization", {call.graph.constant(ones), call.graph.constant(ones.mul(0))}, epsilon_of(call));
  Integers per_channel(call.self().dim() - 1, 1);
  per_channel[0] = call.self().size(1);
  return normalized.reshape(call.self().sizes()) * weight_or(call, "weight", 1, per_channel).reshape(per_channel) +
         weight_or(call, "bias", 0, per_channel).reshape(per_channel);
}

// With grouped queries, each head of the keys or values serves several.
Value with_all_heads(const Call& call, const char* name) {
  const at::Tensor tensor = call[name].toTensor();
  if (!call.flag("enable_gqa")) return call.in(name);
  Integers heads(call.self().size(-3));
  for (int64_t head = 0; head < std::ssize(heads); ++head) heads[head] = head * tensor.size(-3) / std::ssize(heads);
  return call.in(name).op("Gather", {heads}, {{"axis", tensor.dim() - 3}});
}

Value attention(const Call& call) {
  if (call.number("dropout_p", 0) > 0) throw Unsupported(" with dropout");
  const at::Tensor keys = call["key"].toTensor();
  Integers order(keys.dim());
  std::iota(order.begin(), order.end(), 0);
  std::iter_swap(order.end() - 2, order.end() - 1);
  const Value turned = with_all_heads(call, "key").op("Transpose", {}, {{"perm", order}});
  Value scores = (call.input() * call.number("scale", 1 / std::sqrt(keys.size(-1)))).op("MatMul", {turned});
  const Value hidden = scores.like(-HUGE_VAL);
  if (call.flag("is_causal"))
    scores =
        scores.where(call.graph.constant(at::ones({call.self().size(-2), keys.size(-2)}, at::kBool).tril()), hidden);
  if (!call.has("attn_mask")) return scores.op("Softmax").op("MatMul", {with_all_heads(call, "value")});
  const bool is_boolean = call["attn_mask"].toTensor().scalar_type() == at::kBool;
  scores = is_boolean ? scores.where(call.in("attn_mask", at::kBool), hidden) : scores + call.in("attn_mask");
  // As in LibTorch, a query from which all is hidden gets zeros.
  const Value sees_any = scores.op("ReduceMax", {Integers{-1}}).op("Greater", {hidden});
  return scores.op("Softmax").where(sees_any, scores.like(0)).op("MatMul", {with_all_heads(call, "value")});
}

}  // namespace

void add_layers(Translations& all) {
  all["linear"] = {linear};
  all["matmul"] = {[](const Call& c) { return c.input().op("MatMul", {c.in("other")}); }};
  all["mm"] = all["bmm"] = {[](const Call& c) { return c.input().op("MatMul", {c.in("mat2")}); }};
  all["addmm"] = {[](const Call& c) { return product_plus_bias(c, "mat1", "mat2"); }};
  all["baddbmm"] = {[](const Call& c) { return product_plus_bias(c, "batch1", "batch2"); }};
  all["convolution"] = all["_convolution"] = {convolution};
  all["embedding"] = {[](const Call& c) { return c.input().op("Gather", {c.in("indices", at::kLong)}); }};
  all["batch_norm"] = all["native_batch_norm"] = all["_native_batch_norm_legit_no_training"] = {batch_norm};
  all["layer_norm"] = all["native_layer_norm"] = {layer_norm};
  all["rms_norm"] = {rms_norm};
  all["group_norm"] = {[](const Call& c) { return group_norm(c, c["num_groups"].toInt()); }};
  all["instance_norm"] = {
      [](const Call& c) { return c.flag("use_input_stats") ? group_norm(c, c.self().size(1)) : batch_norm(c); }};
  all["scaled_dot_product_attention"] = {attention};
}

}  // namespace kindling::detail::onnx
