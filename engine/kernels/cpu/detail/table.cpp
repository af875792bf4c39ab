#include <kindling/engine/kernels/cpu/detail/table.hpp>

#include <ATen/EmptyTensor.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <kindling/engine/device/detail/op_values.hpp>
#include <kindling/engine/kernels/cpu/detail/fusions.hpp>
#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>

namespace kindling::detail {

void OwnKernels::turn(bool on) { c10::impl::tls_set_dispatch_key_included(key, on); }

namespace kernels {
namespace {

// Every call passes this key, after autograd and before the device's kernel.
constexpr c10::DispatchKey below_autograd = c10::DispatchKey::BackendSelect;

std::string_view operator_of(const Entry& entry) {
  const std::string_view text = entry.name;
  return text.substr(0, text.find('('));
}

// A tangent, or a wrapper such as that of vmap, would be lost on the way to a kernel.
bool has_ordinary_tensors(const Call& call) {
  bool are_ordinary = true;
  for_each_tensor(call.arguments(), [&](const Tensor& each) {
    are_ordinary = are_ordinary && !at::isTensorSubclassLike(each) && !each._fw_grad(/*level=*/0).defined();
  });
  return are_ordinary;
}

class Interceptor final : public c10::OperatorKernel {
 public:
  Interceptor(const Entry& entry, std::optional<c10::DispatchKey> key) : entry_(entry), key_(key) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) const {
    const size_t count = op.schema().arguments().size();
    Call call(torch::jit::last(*stack, count));
    if ((!key_ || OwnKernels::are_on()) && takes(call)) {
      torch::jit::drop(*stack, count);
      for (Tensor& result : call.results()) stack->emplace_back(std::move(result));
      return;
    }
    TORCH_CHECK(key_, op.schema().name(), " does not take these arguments");
    op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, *key_), stack);
  }

 private:
  bool takes(Call& call) const {
    if (entry_.whole != nullptr) {
      const Tensor output = has_ordinary_tensors(call) ? entry_.whole(call) : Tensor();
      return output.defined() && call.result_is(output).defined();
    }
    const at::DisableRecordFunctionGuard unwatched;
    const c10::impl::ExcludeDispatchKeyGuard plainly(c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                                     c10::autocast_dispatch_keyset);
    const Kernel kernel = entry_.kernel(call);
    if (kernel) kernel();
    return kernel != nullptr;
  }

  const Entry& entry_;
  /// None for an operator of our own, which has no other kernel.
  std::optional<c10::DispatchKey> key_;
};

// The dispatcher's tables must not change while other threads use them, so this is done as the program starts. No
// kernel of LibTorch's is replaced, and outside the scope of OwnKernels each call passes through.
struct Registration {
  torch::Library others{torch::Library::IMPL, "_", OwnKernels::key, __FILE__, __LINE__};
  torch::Library aten{torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__};
  torch::Library own{torch::Library::FRAGMENT, "kindling", std::nullopt, __FILE__, __LINE__};
  torch::Library fused{torch::Library::FRAGMENT, fused_namespace, std::nullopt, __FILE__, __LINE__};

  Registration() {
    others.fallback(torch::CppFunction::makeFallthrough());
    define_fusions(fused);
    for (const Entry& entry : all_entries()) {
      const std::string name(operator_of(entry));
      const bool is_own = name.starts_with("kindling::");
      if (is_own) own.def(entry.name);
      const auto key = is_own ? std::nullopt : std::optional(entry.whole != nullptr ? OwnKernels::key : below_autograd);
      torch::Library& library = is_own ? own : (name.starts_with("aten::") ? aten : fused);
      library.impl(name.c_str(), key.value_or(c10::DispatchKey::CompositeExplicitAutograd),
                   torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Interceptor>(entry, key)));
    }
  }
};

const Registration registration;  // NOLINT(bugprone-throwing-static-initialization)

}  // namespace

Tensor Call::tensor(size_t index) const { return arguments_[index].isNone() ? Tensor() : arguments_[index].toTensor(); }

template <class Make>
Tensor Call::next_result(const Make& make) {
  if (taken_ == results_.size()) results_.push_back(make(arguments_[0].toTensor().device()));
  return results_[taken_++];
}

Tensor Call::result(at::IntArrayRef sizes, at::ScalarType dtype, at::MemoryFormat format) {
  return next_result([&](at::Device device) {
    return device.is_cpu() ? Tensor(at::detail::empty_cpu(sizes, dtype, /*pin_memory=*/false, format))
                           : at::empty(sizes, at::device(device).dtype(dtype), format);
  });
}

Tensor Call::strided_result(at::IntArrayRef sizes, at::IntArrayRef strides, at::ScalarType dtype) {
  return next_result([&](at::Device /*cpu*/) { return Tensor(at::detail::empty_strided_cpu(sizes, strides, dtype)); });
}

Tensor Call::result_is(const Tensor& tensor) {
  next_result([&](at::Device /*any*/) { return tensor; });
  return tensor;
}

Kernel kernel_for(std::string_view name, Call& call) {
  for (const Entry& entry : all_entries()) {
    if (entry.kernel != nullptr && operator_of(entry) == name) return entry.kernel(call);
  }
  return {};
}

Tensors run(const char* name, std::vector<c10::IValue> arguments) {
  const at::AutoDispatchBelowADInplaceOrView without_autograd;
  c10::Dispatcher::singleton().findSchemaOrThrow(name, "").callBoxed(arguments);
  return tensors_in(arguments);
}

}  // namespace kernels
}  // namespace kindling::detail
