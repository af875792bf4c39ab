#include <kindling/engine/base/value.hpp>

#include <ostream>

#include <ATen/core/Formatting.h>
#include <ATen/ops/scalar_tensor.h>

#include <kindling/engine/base/error.hpp>

namespace kindling {

Value::Value(const at::Tensor& tensor) {
  if (!tensor.is_cpu()) throw Error("a Value is on the host, but this tensor is on ", tensor.device());
  if (tensor.dim() == 0) {
    number_ = *tensor.to(at::kDouble).const_data_ptr<double>();
  } else {
    tensor_ = tensor;
  }
}

double Value::number() const {
  if (!is_number()) throw Error("expected one number, but the value is a tensor of shape ", tensor_.sizes());
  return number_;
}

at::Tensor Value::tensor() const { return is_number() ? at::scalar_tensor(number_, at::kDouble) : tensor_; }

std::ostream& operator<<(std::ostream& stream, const Value& value) {
  return value.is_number() ? stream << value.number() : stream << value.tensor();
}

}  // namespace kindling
