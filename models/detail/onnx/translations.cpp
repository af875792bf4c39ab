#include <kindling/models/detail/onnx/translations.hpp>

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/scalar_tensor.h>

namespace kindling::detail::onnx {

c10::IValue Call::operator[](std::string_view name) const {
  const auto place = schema.argumentIndexWithName(name);
  return place ? arguments[*place] : c10::IValue();
}

bool Call::has(std::string_view name) const {
  const c10::IValue argument = (*this)[name];
  return argument.isTensor() ? argument.toTensor().defined() : !argument.isNone();
}

double Call::number(std::string_view name, double fallback) const {
  return has(name) ? (*this)[name].toScalar().toDouble() : fallback;
}

Integers Call::per_dimension(std::string_view name, int64_t dimensions) const {
  const Integers given = (*this)[name].toIntVector();
  return given.size() == 1 ? Integers(dimensions, given[0]) : given;
}

Value Call::in(std::string_view name, at::ScalarType wanted) const {
  const c10::IValue argument = (*this)[name];
  if (argument.isTensor()) return value_of(argument.toTensor()).to(wanted);
  // A number beyond the dtype's range wraps, or becomes infinite.
  const at::Scalar scalar = argument.toScalar();
  return graph.constant(at::scalar_tensor(scalar, scalar.type()).to(wanted));
}

at::Tensor Call::applied_to(const at::Tensor& probe) const {
  std::vector<c10::IValue> stack = arguments;
  stack.front() = probe;
  c10::Dispatcher::singleton()
      .findSchemaOrThrow(schema.name().c_str(), schema.overload_name().c_str())
      .callBoxed(stack);
  return stack.front().toTensor();
}

Value picked_cells(const Call& call, int64_t first) {
  // LibTorch chooses its kernel by the sizes and the layout, and its kernels round in different ways.
  const at::Tensor probe = at::empty_like(call.self(), call.dtype() == at::kDouble ? at::kDouble : at::kFloat);
  Value result = call.value_of(call.self());
  for (int64_t dimension = probe.dim() - 1; dimension >= first; --dimension) {
    probe.transpose(dimension, -1).copy_(at::arange(probe.size(dimension)));
    at::Tensor places = call.applied_to(probe).transpose(dimension, -1);
    while (places.dim() > 1) places = places[0];
    result = result.op("Gather", {call.graph.constant(places.to(at::kLong))}, {{"axis", dimension}});
  }
  return result;
}

const Translations& all_translations() {
  static const Translations translations = [] {
    Translations all;
    add_arithmetic(all);
    add_layers(all);
    add_pooling_and_resizing(all);
    add_rearrangements(all);
    add_recurrent_layers(all);
    return all;
  }();
  return translations;
}

const Translation* find_translation(std::string_view name) {
  const Translations& translations = all_translations();
  const auto found = translations.find(name);
  return found == translations.end() ? nullptr : &found->second;
}

}  // namespace kindling::detail::onnx
