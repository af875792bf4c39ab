// Products, convolutions, normalization, pooling and attention.
#include <cmath>
#include <numeric>

#include <ATen/ops/full.h>
#include <ATen/ops/ones.h>

#include <kindling/models/detail/onnx/translations.hpp>

namespace kindling::detail::onnx {
namespace {

Value linear(const Call& call) {
  const Value x = call.input();
  if (call.self().dim() == 2 && call["weight"].toTensor().dim() == 2 && call.has("bias"))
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

// One number may stand for all the spatial dimensions.
Integers per_dimension(const Call& call, const char* name, int64_t dimensions) {
  const Integers given = call[name].toIntVector();
  return given.size() == 1 ? Integers(dimensions, given[0]) : given;
}

Attributes window_attributes(const Call& call, int64_t dimensions) {
  const Integers padding = per_dimension(call, "padding", dimensions);
  Integers pads = padding;
  pads.insert(pads.end(), padding.begin(), padding.end());
  const char* stride = call["stride"].toIntVector().empty() ? "kernel_size" : "stride";
  Attributes attributes{{"pads", pads}, {"strides", per_dimension(call, stride, dimensions)}};
  if (call.has("dilation")) attributes["dilations"] = per_dimension(call, "dilation", dimensions);
  return attributes;
}

Value convolution(const Call& call) {
  const int64_t dimensions = call.self().dim() - 2;
  Attributes attributes = window_attributes(call, dimensions);
  attributes["group"] = call["groups"].toInt();
  if (call.flag("transposed")) attributes["output_padding"] = per_dimension(call, "output_padding", dimensions);
  std::vector<Operand> weights{call.in("weight")};
  if (call.has("bias")) weights.emplace_back(call.in("bias"));
  return call.input().op(call.flag("transposed") ? "ConvTranspose" : "Conv", weights, attributes);
}

// Pools an input that may lack the dimension of channels, which ONNX wants.
Value pool(const Call& call, const char* type, int64_t dimensions, const Attributes& attributes) {
  if (call.self().dim() == dimensions + 2) return call.input().op(type, {}, attributes);
  return call.input().op("Unsqueeze", {Integers{1}}).op(type, {}, attributes).op("Squeeze", {Integers{1}});
}

Value window_pool(const Call& call, const char* type, int64_t dimensions) {
  if (call.has("divisor_override")) throw Unsupported(" with divisor_override");
  Attributes attributes = window_attributes(call, dimensions);
  attributes["kernel_shape"] = per_dimension(call, "kernel_size", dimensions);
  attributes["ceil_mode"] = int64_t{call.flag("ceil_mode")};
  if (call.has("count_include_pad")) {
    if (call.flag("ceil_mode")) throw Unsupported(" with ceil_mode");  // Runtimes differ at the border.
    attributes["count_include_pad"] = int64_t{call.flag("count_include_pad")};
  }
  return pool(call, type, dimensions, attributes);
}

Value adaptive_pool(const Call& call, const char* type, int64_t dimensions) {
  Integers window;
  for (int64_t dimension = -dimensions; dimension < 0; ++dimension) {
    const auto [size, rest] = std::div(call.self().size(dimension), call.result().size(dimension));
    if (rest != 0) throw Unsupported(" to a size that does not divide the input's");
    window.push_back(size);
  }
  return pool(call, type, dimensions, {{"kernel_shape", window}, {"strides", window}});
}

Value resize(const Call& call, const char* mode) {
  const char* corners = call.flag("align_corners") ? "align_corners" : "pytorch_half_pixel";
  const std::vector<double> factors =
      call.has("scale_factors") ? call["scale_factors"].toDoubleVector() : std::vector<double>();
  for (int64_t dimension = 2; const double factor : factors) {
    const double size = factor * static_cast<double>(call.self().size(dimension++));
    if (size != std::floor(size)) throw Unsupported(" by a factor that gives no whole size");
  }
  return call.input().op("Resize", {std::nullopt, std::nullopt, call.result().sizes().vec()},
                         {{"mode", mode},
                          {"nearest_mode", "floor"},
                          {"coordinate_transformation_mode", call.has("align_corners") ? corners : "asymmetric"}});
}

Value weight_or(const Call& call, const char* name, double fallback, at::IntArrayRef shape) {
  return call.has(name) ? call.in(name) : call.graph.constant(at::full(shape, fallback, call.result().options()));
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
  return x / (mean_square + call.number("eps", std::numeric_limits<float>::epsilon())).op("Sqrt") *
         weight_or(call, "weight", 1, shape);
}

Value group_norm(const Call& call, int64_t groups) {
  const at::Tensor ones = at::ones(groups, call.result().options());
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

void add_pooling(Translations& all) {
  for (const int64_t dimensions : {1, 2, 3}) {
    for (const auto& [kind, type] : {std::pair{"max", "MaxPool"}, {"avg", "AveragePool"}}) {
      const std::string name = c10::str(kind, "_pool", dimensions, 'd');
      all[name] = all[name + "_with_indices"] = {
          [dimensions, type = type](const Call& c) { return window_pool(c, type, dimensions); }};
      all["adaptive_" + name] = all["_adaptive_" + name] = {
          [dimensions, type = type](const Call& c) { return adaptive_pool(c, type, dimensions); }};
    }
  }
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
  for (const char* name : {"upsample_nearest1d", "upsample_nearest2d"})
    all[name] = {[](const Call& c) { return resize(c, "nearest"); }};
  for (const char* name : {"upsample_linear1d", "upsample_bilinear2d"})
    all[name] = {[](const Call& c) { return resize(c, "linear"); }};
  add_pooling(all);
}

}  // namespace kindling::detail::onnx
