// The simulated device's operators: the CPU's kernels, run on views of its memory.
#include <cstring>
#include <mutex>
#include <set>

#include <ATen/EmptyTensor.h>
#include <ATen/NativeFunctions.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <torch/library.h>

#include "sim/sim.hpp"

namespace sim {
namespace {

using Stack = torch::jit::Stack;

bool on_device(const at::Tensor& tensor) { return tensor.defined() && tensor.is_privateuseone(); }

// Whatever the kernel calls is the device's own business.
struct InsideKernel {
  at::DisableRecordFunctionGuard unrecorded;
  c10::impl::ExcludeDispatchKeyGuard plain{c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                           c10::autocast_dispatch_keyset};
};

void log_kernel(const std::string& name, int64_t launches, const std::vector<at::Tensor>& tensors) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  KernelCost& cost = kernel_log()[name];
  cost.launches += launches;
  for (const at::Tensor& tensor : tensors) cost.bytes += static_cast<int64_t>(tensor.nbytes());
}

// A CPU tensor over the same memory, which it keeps alive.
at::Tensor host_view(const at::Tensor& tensor) {
  const c10::Storage& storage = tensor.storage();
  c10::DataPtr data(
      storage.mutable_data(), new c10::Storage(storage), [](void* kept) { delete static_cast<c10::Storage*>(kept); },
      at::kCPU);
  auto view = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage({}, storage.nbytes(), std::move(data), c10::GetAllocator(at::kCPU), /*resizable=*/true),
      c10::DispatchKey::CPU, tensor.dtype());
  view.unsafeGetTensorImpl()->set_sizes_and_strides(tensor.sizes(), tensor.strides(), tensor.storage_offset());
  return view;
}

at::Tensor empty_strided(at::IntArrayRef size, at::IntArrayRef stride, std::optional<at::ScalarType> dtype,
                         std::optional<at::Layout> /*layout*/, std::optional<at::Device> device,
                         std::optional<bool> /*pinned*/) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(size, stride, device_allocator(),
                                           c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                           c10::dtype_or_default(dtype));
}

at::Tensor empty(at::IntArrayRef size, std::optional<at::ScalarType> dtype, std::optional<at::Layout> /*layout*/,
                 std::optional<at::Device> device, std::optional<bool> /*pinned*/,
                 std::optional<at::MemoryFormat> format) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(size, device_allocator(), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                   c10::dtype_or_default(dtype), format);
}

void adopt_shape(const at::Tensor& tensor, const at::Tensor& like) {
  const at::Tensor room = empty_strided(like.sizes(), like.strides(), like.scalar_type(), {}, tensor.device(), {});
  tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(room.storage());
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(like.sizes(), like.strides(), 0);
}

const at::Tensor& resize(const at::Tensor& self, at::IntArrayRef size, std::optional<at::MemoryFormat> format) {
  const InsideKernel inside;
  if (self.sizes() != size) adopt_shape(self, at::empty(size, self.options().device(at::kCPU), format));
  return self;  // NOLINT(bugprone-return-const-ref-from-parameter): the operator's signature.
}

at::Tensor copy_from(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  const InsideKernel inside;
  const at::Tensor source = on_device(from) ? host_view(from) : from;
  const at::Tensor target = on_device(to) ? host_view(to) : to;
  if (on_device(from) && on_device(to)) {
    note_kernel(to.device());
    log_kernel(from.dtype() == to.dtype() ? "copy" : "cast", 1, {from, to});
    const auto kernel = [=] { target.copy_(source); };
    record_kernel({target}, kernel);
    kernel();
    return to;
  }
  const bool is_download = on_device(from);
  const at::Device device = is_download ? from.device() : to.device();
  ++(is_download ? counters().downloads : counters().uploads);
  if (!is_download && is_on_side_stream(device)) ++counters().side_stream_uploads;
  if (!non_blocking || !is_pinned((is_download ? to : from).const_data_ptr())) {
    wait_for(device, "a copy");
    target.copy_(source);
    return to;
  }
  if (is_download) note_kernel(device);
  // A download takes the values of this moment. An upload takes what its buffer holds when it lands.
  defer_copy(device, is_download, [target, values = is_download ? source.clone() : source] {
    const InsideKernel landing;
    target.copy_(values);
  });
  return to;
}

// What CUDA's fused optimizers insist on, and the CPU's do not.
void check_fused_arguments(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments) {
  const auto parameters = arguments[0].toTensorVector();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& name = op.schema().arguments()[i].name();
    if (arguments[i].isTensor())
      TORCH_CHECK(on_device(arguments[i].toTensor()) && arguments[i].toTensor().dtype() == at::kFloat, name);
    const auto list = arguments[i].isTensorList() ? arguments[i].toTensorVector() : std::vector<at::Tensor>();
    for (size_t j = 0; j < list.size(); ++j) {
      TORCH_CHECK(on_device(list[j]), name, " must be on the device");
      TORCH_CHECK(name == "state_steps" ? list[j].dim() == 0 && list[j].dtype() == at::kFloat
                                        : list[j].strides() == parameters[j].strides(),
                  name);
    }
  }
}

template <class Change>
c10::IValue map_tensors(const c10::IValue& value, const Change& change) {
  if (value.isTensor()) return value.toTensor().defined() ? change(value.toTensor()) : value;
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& element : value.toListRef()) list.push_back(map_tensors(element, change));
  return list;
}

std::vector<at::Tensor> tensors_in(const Stack& values) {
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& value : values)
    map_tensors(value, [&](const at::Tensor& tensor) { return tensors.emplace_back(tensor); });
  return tensors;
}

bool makes_host_wait(const std::string& name, const Stack& arguments) {
  static const std::set<std::string> readers{"aten::_local_scalar_dense",
                                             "aten::equal",
                                             "aten::nonzero",
                                             "aten::masked_select",
                                             "aten::bincount",
                                             "aten::_unique",
                                             "aten::_unique2",
                                             "aten::mode"};
  const auto is_mask = [](const at::Tensor& tensor) { return tensor.dtype() == at::kBool; };
  return readers.contains(name) || (name == "aten::index" && std::ranges::any_of(tensors_in({arguments[1]}), is_mask));
}

void launch(const c10::OperatorHandle& op, Stack* stack) {
  const std::string& name = op.operator_name().name;
  Stack given = torch::jit::pop(*stack, op.schema().arguments().size());
  if (name == "aten::index") {  // CUDA takes indices from the host, by a blocking copy.
    given[1] = map_tensors(given[1], [&](const at::Tensor& index) { return index.to(given[0].toTensor().device()); });
  }
  const InsideKernel inside;
  if (name.starts_with("aten::_fused_")) check_fused_arguments(op, given);

  std::optional<at::Device> device;
  std::vector<std::pair<at::Tensor, at::Tensor>> views;
  Stack arguments;
  for (const c10::IValue& value : given) {
    arguments.push_back(map_tensors(value, [&](const at::Tensor& tensor) {
      const c10::AliasInfo* alias = op.schema().arguments()[&value - given.data()].alias_info();
      if (tensor.is_cpu() && tensor.dim() == 0 && (alias == nullptr || !alias->isWrite())) return tensor;  // A number.
      TORCH_CHECK(on_device(tensor) && tensor.device() == device.value_or(tensor.device()), name,
                  ": expected all tensors to be on one device");
      device = tensor.device();
      const auto known = std::ranges::find_if(views, [&](const auto& each) { return each.first.is_same(tensor); });
      return known != views.end() ? known->second : views.emplace_back(tensor, host_view(tensor)).second;
    }));
  }
  TORCH_CHECK(device, name, " is not simulated");
  note_kernel(*device);
  log_kernel(name, 1, tensors_in(given));
  if (makes_host_wait(name, given)) wait_for(*device, name);

  // Each result is copied to where the first one went, as a replay writes to fixed addresses.
  const auto places = std::make_shared<std::vector<at::Tensor>>();
  const auto run = [op, arguments] {
    Stack results = arguments;
    op.callBoxed(results);
    return results;
  };
  record_kernel(tensors_in(arguments), [run, places] {
    const auto results = tensors_in(run());
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i].is_same((*places)[i])) (*places)[i].copy_(results[i]);
    }
  });
  for (const c10::IValue& result : run()) {
    stack->push_back(map_tensors(result, [&](const at::Tensor& tensor) {
      const auto view = std::ranges::find_if(views, [&](const auto& each) { return each.second.is_same(tensor); });
      at::Tensor own = view != views.end() ? view->first : empty({0}, tensor.scalar_type(), {}, device, {}, {});
      if (view == views.end()) log_kernel(name, 0, {tensor});
      if (own.const_data_ptr() == tensor.const_data_ptr() && own.sizes() == tensor.sizes()) {
        places->push_back(tensor);
      } else {
        adopt_shape(own, tensor);
        places->push_back(host_view(own).copy_(tensor));
      }
      return own;
    }));
  }
}

void launch_convolution(const c10::OperatorHandle& op, Stack* stack) {
  const bool is_backward = op.operator_name().name.find("backward") != std::string::npos;
  if (is_backward)
    stack->insert(stack->end() - 7, std::vector{(*stack)[stack->size() - 10].toTensor().size(1)});  // The bias's shape.
  launch(c10::Dispatcher::singleton().findSchemaOrThrow(
             is_backward ? "aten::convolution_backward" : "aten::convolution", ""),
         stack);
}

}  // namespace

KernelLog& kernel_log() {
  static KernelLog log;
  return log;
}

}  // namespace sim

// NOLINTBEGIN: LibTorch's macros.
TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("empty.memory_format", sim::empty);
  m.impl("empty_strided", sim::empty_strided);
  m.impl("resize_", sim::resize);
  m.impl("_copy_from", sim::copy_from);
  m.impl("as_strided", at::native::as_strided_tensorimpl);
  m.impl("view", at::native::view);
  m.impl("unfold", at::native::unfold);
  m.impl("_reshape_alias", at::native::_reshape_alias);
  m.impl("_has_compatible_shallow_copy_type", [](const at::Tensor&, const at::Tensor&) { return true; });
  // LibTorch's own form of it gives the CPU's kernel an output that the kernel resizes, with a warning.
  m.impl("mse_loss", torch::CppFunction::makeFromBoxedFunction<sim::launch>());
  // On CUDA, each is one kernel for a whole list.
  for (const char* name : {"_foreach_copy_", "_foreach_add_.Scalar", "_foreach_add_.List"})
    m.impl(name, torch::CppFunction::makeFromBoxedFunction<sim::launch>());
  // LibTorch would compose it of several.
  m.impl("native_layer_norm", torch::CppFunction::makeFromBoxedFunction<sim::launch>());
  m.impl("convolution_overrideable", torch::CppFunction::makeFromBoxedFunction<sim::launch_convolution>());
  m.impl("convolution_backward_overrideable", torch::CppFunction::makeFromBoxedFunction<sim::launch_convolution>());
}

// A sparse tensor is two dense ones, and these only put it together and take it apart.
TORCH_LIBRARY_IMPL(aten, SparsePrivateUse1, m) {
  m.impl("_sparse_coo_tensor_with_dims_and_tensors", at::native::new_with_dims_and_tensor_sparse_symint);
  m.impl("_indices", at::native::_indices_sparse);
  m.impl("_values", at::native::_values_sparse);
  m.impl("sparse_dim", at::native::sparse_dim_sparse);
  m.impl("dense_dim", at::native::dense_dim_sparse);
  m.impl("_nnz", at::native::_nnz_sparse);
  m.impl("is_coalesced", at::native::is_coalesced_sparse);
  m.impl("_coalesced_", at::native::_coalesced_sparse_);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, m) { m.fallback(torch::CppFunction::makeFromBoxedFunction<sim::launch>()); }
TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, m) { m.fallback(torch::CppFunction::makeFallthrough()); }

TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, m) {
  using namespace at;
  KERNEL_PRIVATEUSEONE(addmm, lower_precision_fp)
  KERNEL_PRIVATEUSEONE(conv2d, lower_precision_fp)
  KERNEL_PRIVATEUSEONE(linear, lower_precision_fp)
}
// NOLINTEND
