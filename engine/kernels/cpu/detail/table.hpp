#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

// The table of Kindling's own kernels. Whether an entry takes a call follows from shapes, strides, types and the
// processor, and never from values, addresses or timing. LibTorch's kernel takes any other call.
namespace kindling::detail::kernels {

using at::Tensor;
using Tensors = std::vector<Tensor>;

/// A call of an operator.
class Call {
 public:
  /// A replay gives the results that are to be filled.
  explicit Call(c10::ArrayRef<c10::IValue> arguments, Tensors results = {})
      : arguments_(arguments), results_(std::move(results)) {}

  [[nodiscard]] const c10::IValue& operator[](size_t index) const { return arguments_[index]; }
  [[nodiscard]] c10::ArrayRef<c10::IValue> arguments() const { return arguments_; }
  /// Undefined for None.
  [[nodiscard]] Tensor tensor(size_t index) const;

  // Each of these gives the operator's next result, whose values the kernel is to write.
  Tensor result(at::IntArrayRef sizes, at::ScalarType dtype, at::MemoryFormat format = at::MemoryFormat::Contiguous);
  Tensor strided_result(at::IntArrayRef sizes, at::IntArrayRef strides, at::ScalarType dtype);
  /// With the strides of a dense tensor.
  Tensor result_like(const Tensor& tensor) {
    return strided_result(tensor.sizes(), tensor.strides(), tensor.scalar_type());
  }
  /// An argument that is changed in place, or an undefined tensor.
  Tensor result_is(const Tensor& tensor);

  [[nodiscard]] Tensors& results() { return results_; }

 private:
  template <class Make>
  Tensor next_result(const Make& make);

  c10::ArrayRef<c10::IValue> arguments_;
  Tensors results_;
  size_t taken_ = 0;
};

/// Does a call's work. It may read the tensors' addresses only when it runs, since a replay assigns them later.
using Kernel = std::function<void()>;

struct Entry {
  /// One of LibTorch's operators, or the schema of one of our own.
  const char* name;
  /// Takes the place of LibTorch's kernel, below autograd. It declines with an empty kernel, before it makes a result.
  Kernel (*kernel)(Call&) = nullptr;
  /// Or takes the place of the whole operator, above autocast and autograd. It declines with an undefined tensor.
  Tensor (*whole)(const Call&) = nullptr;
};

using Entries = std::vector<Entry>;

/// Empty in a build without Highway.
[[nodiscard]] const Entries& all_entries();

/// For a replay: the table's kernel for a call of that operator, if it has one.
[[nodiscard]] Kernel kernel_for(std::string_view name, Call& call);

/// Calls one of our own operators, which have no derivatives. It goes through the dispatcher, so that a replay and a
/// profile see it.
Tensors run(const char* name, std::vector<c10::IValue> arguments);

}  // namespace kindling::detail::kernels
