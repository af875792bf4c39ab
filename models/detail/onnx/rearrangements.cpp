// Operators that move values about without computing new ones.
#include <algorithm>
#include <limits>
#include <numeric>
#include <string_view>

#include <ATen/ops/scalar_tensor.h>

#include <kindling/models/detail/onnx/translations.hpp>

namespace kindling::detail::onnx {
namespace {

Value permuted(const Call& call) {
  const int64_t rank = call.self().dim();
  if (rank < 2) return call.input();
  Integers order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (call.has("dims")) {
    std::ranges::transform(call["dims"].toIntVector(), order.begin(),
                           [&](int64_t dimension) { return c10::maybe_wrap_dim(dimension, rank); });
  } else {
    const auto side = [&](const char* name, int64_t fallback) {
      return call.has(name) ? c10::maybe_wrap_dim(call[name].toInt(), rank) : fallback;
    };
    std::swap(order[side("dim0", 0)], order[side("dim1", 1)]);
  }
  return call.input().op("Transpose", {}, {{"perm", order}});
}

Value slice(const Call& call) {
  const int64_t start = call.has("start") ? call["start"].toInt() : 0;
  const int64_t end = call.has("end") ? call["end"].toInt() : std::numeric_limits<int64_t>::max();
  return call.input().op("Slice",
                         {Integers{start}, Integers{end}, Integers{call.dim()}, Integers{call["step"].toInt()}});
}

Value piece(const Call& call) {
  int64_t start = 0;
  for (size_t before = 0; before < call.index; ++before) start += call.results[before].size(call.dim());
  const int64_t end = start + call.result().size(call.dim());
  return call.input().op("Slice", {Integers{start}, Integers{end}, Integers{call.dim()}});
}

Value entry_at(const Call& call, int64_t index) {
  const Value x = call.input();
  return x.op("Gather", {call.graph.constant(at::scalar_tensor(index, at::kLong))}, {{"axis", call.dim()}});
}

Value joined(const Call& call, bool stacks) {
  const int64_t dimension = c10::maybe_wrap_dim(call["dim"].toInt(), call.result().dim());
  std::vector<Value> parts;
  for (const at::Tensor& tensor : call["tensors"].toTensorVector()) {
    if (tensor.numel() == 0) continue;
    const Value part = call.value_of(tensor).to(call.dtype());
    parts.push_back(stacks ? part.op("Unsqueeze", {Integers{dimension}}) : part);
  }
  if (parts.empty()) throw Unsupported(" of empty tensors");
  return concatenated(parts, dimension);
}

// x[i], x[:, i] or x[i, j], with tensors of integers.
Value indexed(const Call& call) {
  std::vector<at::Tensor> indices;
  for (const c10::IValue& each : call["indices"].toListRef())
    indices.push_back(each.isTensor() ? each.toTensor() : at::Tensor());
  while (!indices.back().defined()) indices.pop_back();
  const auto places = [&](const at::Tensor& index) {
    if (index.scalar_type() == at::kBool || index.scalar_type() == at::kByte) throw Unsupported(" with a mask");
    return call.value_of(index).to(at::kLong);
  };
  const int64_t given = std::ranges::count_if(indices, &at::Tensor::defined);
  if (given == 1) return call.input().op("Gather", {places(indices.back())}, {{"axis", std::ssize(indices) - 1}});
  if (given < std::ssize(indices)) throw Unsupported(" with several indices that are not the first ones");
  const at::IntArrayRef shape = call.result().sizes().slice(0, call.result().dim() - (call.self().dim() - given));
  std::vector<Value> coordinates;
  coordinates.reserve(indices.size());
  for (const at::Tensor& index : indices)
    coordinates.push_back(places(index).op("Expand", {shape.vec()}).op("Unsqueeze", {Integers{-1}}));
  return call.input().op("GatherND", {concatenated(coordinates, -1)});
}

Value repeated(const Call& call) {
  const Integers repeats = call["repeats"].toIntVector();
  return call.input().op("Expand", {Integers(repeats.size(), 1)}).op("Tile", {repeats});
}

// LibTorch lists the padding before and after each dimension, from the last one back.
Value padded(const Call& call, const char* mode) {
  const Integers given = call[call.has("pad") ? "pad" : "padding"].toIntVector();
  const size_t rank = call.self().dim();
  // Where the padding is negative, ONNX cuts before it mirrors, and LibTorch afterwards.
  if (std::string_view(mode) != "constant" && std::ranges::min(given) < 0)
    return picked_cells(call, call.self().dim() - std::ssize(given) / 2);
  Integers pads(2 * rank);
  for (size_t i = 0; i < given.size(); ++i) pads[(i % 2 + 1) * rank - 1 - i / 2] = given[i];
  return call.input().op("Pad", {pads, call.number("value", 0)}, {{"mode", mode}});
}

}  // namespace

void add_rearrangements(Translations& all) {
  for (const char* name : {"alias", "clone", "contiguous", "detach", "lift_fresh", "to", "_to_copy", "type_as"})
    all[name] = {[](const Call& c) { return c.input(); }};
  for (const char* name : {"flatten", "reshape", "reshape_as", "_reshape_alias", "squeeze", "unflatten", "unsqueeze",
                           "view", "view_as", "_unsafe_view"}) {
    all[name] = {[](const Call& c) {
      if (c.has("dtype")) throw Unsupported(" as another dtype");
      return c.input().reshape(c.result().sizes());
    }};
  }
  const auto expanded = [](const Value& x, const Call& c) { return x.op("Expand", {c.result().sizes().vec()}); };
  all["expand"] = all["expand_as"] = {[=](const Call& c) { return expanded(c.input(), c); }};
  all["copy"] = {[=](const Call& c) { return expanded(c.in("src"), c); }};
  all["repeat"] = {repeated};
  all["permute"] = all["transpose"] = all["t"] = {permuted};
  all["slice"] = {slice};
  all["select"] = {[](const Call& c) { return entry_at(c, c["index"].toInt()); }};
  all["unbind"] = {[](const Call& c) { return entry_at(c, static_cast<int64_t>(c.index)); }, true};
  all["split"] = all["split_with_sizes"] = all["chunk"] = {piece, true};
  all["cat"] = {[](const Call& c) { return joined(c, /*stacks=*/false); }};
  all["stack"] = {[](const Call& c) { return joined(c, /*stacks=*/true); }};
  all["index"] = {indexed};
  all["index_select"] = {[](const Call& c) {
    return c.input().op("Gather", {c.in("index", at::kLong).reshape({-1})}, {{"axis", c.dim()}});
  }};
  all["gather"] = {
      [](const Call& c) { return c.input().op("GatherElements", {c.in("index", at::kLong)}, {{"axis", c.dim()}}); }};
  for (const auto& [name, upper] : {std::pair{"tril", int64_t{0}}, {"triu", 1}})
    all[name] = {[upper = upper](const Call& c) {
      return c.input().op("Trilu", {c.in("diagonal", at::kLong)}, {{"upper", upper}});
    }};
  all["constant_pad_nd"] = {[](const Call& c) { return padded(c, "constant"); }};
  all["reflection_pad1d"] = all["reflection_pad2d"] = {[](const Call& c) { return padded(c, "reflect"); }};
  all["replication_pad1d"] = all["replication_pad2d"] = {[](const Call& c) { return padded(c, "edge"); }};
}

}  // namespace kindling::detail::onnx
