#include <kindling/models/detail/onnx/translations.hpp>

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

Value Call::in(std::string_view name, at::ScalarType dtype) const {
  const c10::IValue argument = (*this)[name];
  if (argument.isTensor()) return value_of(argument.toTensor()).to(dtype);
  return graph.constant(at::scalar_tensor(argument.toScalar(), dtype));
}

const Translation* find_translation(std::string_view name) {
  static const Translations translations = [] {
    Translations all;
    add_arithmetic(all);
    add_layers(all);
    add_rearrangements(all);
    add_recurrent_layers(all);
    return all;
  }();
  const auto found = translations.find(name);
  return found == translations.end() ? nullptr : &found->second;
}

}  // namespace kindling::detail::onnx
