// Pooling and resizing. Runtimes differ at the borders and in rounding, so the file spells out which cells count.
#include <algorithm>
#include <cmath>

#include <ATen/ops/ones.h>
#include <ATen/ops/tensor.h>

#include <kindling/models/detail/onnx/translations.hpp>

namespace kindling::detail::onnx {
namespace {

Value float_input(const Call& call) {
  if (!at::isFloatingType(call.dtype())) throw Unsupported(" on integers");
  return call.input();
}

// Pools an input that may lack the dimension of channels, which ONNX wants.
Value pool(const Value& x, bool has_channels, const char* type, const Attributes& attributes) {
  if (has_channels) return x.op(type, {}, attributes);
  return x.op("Unsqueeze", {Integers{1}}).op(type, {}, attributes).op("Squeeze", {Integers{1}});
}

// The windows of a pooling. What `ceil_mode` adds is more padding at the end.
struct Windows {
  Windows(const Call& call, int64_t dimensions)
      : sizes(call.per_dimension("kernel_size", dimensions)),
        strides(call["stride"].toIntVector().empty() ? sizes : call.per_dimension("stride", dimensions)),
        dilations(call.has("dilation") ? call.per_dimension("dilation", dimensions) : Integers(dimensions, 1)),
        pads(call.per_dimension("padding", dimensions)),
        has_channels(call.self().dim() == dimensions + 2) {
    for (int64_t i = 0; i < dimensions; ++i) {
      const int64_t end = (call.result().size(i - dimensions) - 1) * strides[i] + (sizes[i] - 1) * dilations[i] + 1;
      pads.push_back(std::max<int64_t>(end - pads[i] - call.self().size(i - dimensions), 0));
    }
  }

  Integers sizes;
  Integers strides;
  Integers dilations;
  Integers pads;
  bool has_channels;
};

Value max_pool(const Call& call, int64_t dimensions) {
  const Windows windows(call, dimensions);
  Value x = at::isFloatingType(call.dtype()) ? call.input() : call.input().to(at::kDouble);
  Attributes attributes{
      {"kernel_shape", windows.sizes}, {"strides", windows.strides}, {"dilations", windows.dilations}};
  // ONNX Runtime takes no padding as wide as the kernel, which a dilated one may need.
  if (std::ranges::max(windows.dilations) == 1) {
    attributes["pads"] = windows.pads;
  } else {
    Integers axes;
    for (int64_t axis = call.self().dim() - dimensions; axis < call.self().dim(); ++axis) axes.push_back(axis);
    x = x.op("Pad", {windows.pads, -HUGE_VAL, axes});
  }
  return pool(x, windows.has_channels, "MaxPool", attributes);
}

Value average_pool(const Call& call, int64_t dimensions) {
  const Windows windows(call, dimensions);
  Value means = pool(float_input(call), windows.has_channels, "AveragePool",
                     {{"kernel_shape", windows.sizes}, {"strides", windows.strides}, {"pads", windows.pads}});
  // Those are the means of the input's own cells. LibTorch may divide their sum by another number.
  Integers shape = call.self().sizes().slice(call.self().dim() - dimensions).vec();
  shape.insert(shape.begin(), 1);
  const at::Tensor factors = call.applied_to(at::ones(shape, call.dtype()));
  return factors.eq(1).all().item<bool>() ? means : means * call.graph.constant(factors);
}

// Along one axis. A window that is shorter than the others repeats its last cell, with a weight of 0.
Value uneven_pool(const Value& x, const Call& call, int64_t axis, bool takes_maximum) {
  const int64_t size = call.self().size(axis);
  const int64_t count = call.result().size(axis);
  const int64_t longest = (size + count - 1) / count + 1;
  Integers places;
  std::vector<double> weights;
  for (int64_t window = 0; window < count; ++window) {
    const int64_t start = window * size / count;
    const int64_t end = ((window + 1) * size + count - 1) / count;
    for (int64_t place = start; place < start + longest; ++place) {
      places.push_back(std::min(place, end - 1));
      weights.push_back(place < end ? 1 / static_cast<double>(end - start) : 0);
    }
  }
  Integers shape{count, longest};
  const Value cells = x.op("Gather", {call.graph.constant(at::tensor(places).view(shape))}, {{"axis", axis}});
  const Attributes dropping{{"keepdims", int64_t{0}}};
  if (takes_maximum) return cells.op("ReduceMax", {Integers{axis + 1}}, dropping);
  shape.resize(call.self().dim() - axis + 1, 1);
  return (cells * call.graph.constant(at::tensor(weights).view(shape).to(x.dtype)))
      .op("ReduceSum", {Integers{axis + 1}}, dropping);
}

Value adaptive_pool(const Call& call, int64_t dimensions, bool takes_maximum) {
  Value x = float_input(call);
  Integers window;
  for (int64_t axis = call.self().dim() - dimensions; axis < call.self().dim(); ++axis) {
    const bool is_even = call.self().size(axis) % call.result().size(axis) == 0;
    if (!is_even) x = uneven_pool(x, call, axis, takes_maximum);
    window.push_back(is_even ? call.self().size(axis) / call.result().size(axis) : 1);
  }
  if (std::ranges::max(window) == 1) return x;
  return pool(x, call.self().dim() == dimensions + 2, takes_maximum ? "MaxPool" : "AveragePool",
              {{"kernel_shape", window}, {"strides", window}});
}

// What each spatial size was multiplied by, before it was rounded down. Empty if the sizes were given.
std::vector<double> resizing_factors(const Call& call) {
  if (call.has("scale_factors")) return call["scale_factors"].toDoubleVector();
  std::vector<double> factors;
  for (const char* name : {"scales", "scales_d", "scales_h", "scales_w"}) {
    if (call.has(name)) factors.push_back(call.number(name, 1));
  }
  return factors;
}

Value interpolated(const Call& call) {
  const bool aligns_corners = call.flag("align_corners");
  const Attributes attributes{{"mode", "linear"},
                              {"coordinate_transformation_mode", aligns_corners ? "align_corners" : "half_pixel"}};
  const std::vector<double> factors = resizing_factors(call);
  if (aligns_corners || factors.empty())
    return float_input(call).op("Resize", {std::nullopt, std::nullopt, call.result().sizes().vec()}, attributes);
  std::vector<float> scales{1, 1};
  for (int64_t axis = 2; axis < call.self().dim(); ++axis) {
    const auto size = static_cast<float>(call.self().size(axis));
    const auto wanted = static_cast<float>(call.result().size(axis));
    float scale = size == wanted ? 1 : static_cast<float>(factors.at(axis - 2));
    // ONNX Runtime multiplies in float32, and so may land on the other side of a whole size.
    for (int nudge = 0; nudge < 2 && std::floor(size * scale) != wanted; ++nudge)
      scale = std::nextafter(scale, size * scale < wanted ? HUGE_VALF : 0.0F);
    if (std::floor(size * scale) != wanted) throw Unsupported(" with a factor that disagrees with the size");
    scales.push_back(scale);
  }
  return float_input(call).op("Resize", {std::nullopt, call.graph.constant(at::tensor(scales))}, attributes);
}

}  // namespace

void add_pooling_and_resizing(Translations& all) {
  for (const int64_t dimensions : {1, 2, 3}) {
    const auto named = [dimensions](const char* stem) { return c10::str(stem, dimensions, 'd'); };
    all[named("max_pool")] =
        all[named("max_pool") + "_with_indices"] = {[dimensions](const Call& c) { return max_pool(c, dimensions); }};
    all[named("avg_pool")] = {[dimensions](const Call& c) { return average_pool(c, dimensions); }};
    all[named("adaptive_max_pool")] = {
        [dimensions](const Call& c) { return adaptive_pool(c, dimensions, /*takes_maximum=*/true); }};
    all[named("adaptive_avg_pool")] = {
        [dimensions](const Call& c) { return adaptive_pool(c, dimensions, /*takes_maximum=*/false); }};
    if (dimensions > 1) all[named("_adaptive_avg_pool")] = all[named("adaptive_avg_pool")];
    all[named("upsample_nearest")] =
        all[named("_upsample_nearest_exact")] = {[](const Call& c) { return picked_cells(c, 2); }};
  }
  all["upsample_linear1d"] = all["upsample_bilinear2d"] = all["upsample_trilinear3d"] = {interpolated};
}

}  // namespace kindling::detail::onnx
