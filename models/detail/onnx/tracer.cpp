#include <kindling/models/detail/onnx/tracer.hpp>

#include <algorithm>
#include <set>

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>

#include <kindling/engine/device/detail/op_values.hpp>

namespace kindling::detail::onnx {
namespace {

std::vector<at::Tensor> tensors_among(OpValues values) {
  std::vector<at::Tensor> tensors;
  for_each_tensor(values, [&](const at::Tensor& tensor) { tensors.push_back(tensor); });
  return tensors;
}

std::string_view short_name(std::string_view name) {
  if (!name.starts_with("aten::")) return name;
  name.remove_prefix(6);
  if (name.ends_with('_') && !name.ends_with("__")) name.remove_suffix(1);
  return name;
}

// These look only at their argument's shape, dtype or layout.
bool ignores_values(std::string_view name) {
  static const std::set<std::string_view> names{
      "empty_like",   "full_like",   "ones_like",         "zeros_like",    "new_empty",
      "new_full",     "new_ones",    "new_zeros",         "size",          "sym_size",
      "stride",       "numel",       "sym_numel",         "dim",           "is_complex",
      "is_same_size", "result_type", "is_floating_point", "_assert_async", "_assert_tensor_metadata"};
  return names.contains(name);
}

}  // namespace

void Tracer::bind(const at::Tensor& tensor, Value value) {
  computed_.insert_or_assign(tensor.unsafeGetTensorImpl(), Binding{decltype(Binding::tensor)(tensor.getIntrusivePtr()),
                                                                   std::move(value), write_count_});
}

Value Tracer::output(const at::Tensor& tensor) {
  if (!failure_.empty()) throw InputError("the export to ONNX does not support ", failure_);
  const at::DisableRecordFunctionGuard unseen;
  return value_of(tensor);
}

const Tracer::Write* Tracer::write_to(const at::Tensor& tensor) const {
  const auto found = tensor.has_storage() ? writes_.find(tensor.storage().unsafeGetStorageImpl()) : writes_.end();
  return found == writes_.end() ? nullptr : &found->second;
}

bool Tracer::depends_on_input(const at::Tensor& tensor) const {
  return computed_.contains(tensor.unsafeGetTensorImpl()) || write_to(tensor) != nullptr;
}

Value Tracer::value_of(const at::Tensor& tensor) {
  const void* key = tensor.unsafeGetTensorImpl();
  const auto computed = computed_.find(key);
  const Write* write = write_to(tensor);
  if (computed != computed_.end() && (write == nullptr || computed->second.age >= write->number))
    return computed->second.value;
  if (write != nullptr)
    return graph_.unsupported(write->operator_name + " in place on a view of another tensor", {}, tensor.scalar_type());

  const int64_t version = tensor.is_inference() ? 0 : tensor._version();
  if (const auto known = constants_.find(key); known != constants_.end() && known->second.age == version)
    return known->second.value;
  // Later operators may change it in place, unless it is a parameter.
  Value value = graph_.constant(tensor.requires_grad() ? tensor.detach() : tensor.clone());
  constants_.insert_or_assign(key, Binding{decltype(Binding::tensor)(tensor.getIntrusivePtr()), value, version});
  return value;
}

std::string Tracer::name_for_user(const Frame& frame) const {
  const std::string name = "the operator " + frame.schema->name();
  return frames_.empty() ? name : c10::str(name, " (within ", frames_.front().schema->name(), ')');
}

void Tracer::op_started(const at::RecordFunction& op, int /*depth*/) {
  const bool is_hidden = !frames_.empty() && !frames_.back().is_composite;
  Frame& frame = frames_.emplace_back();
  if (is_hidden || !op.operator_name() || ignores_values(short_name(op.name()))) return;
  const auto arguments = arguments_of(op);
  const auto is_traced = [this](const at::Tensor& tensor) { return depends_on_input(tensor); };
  const auto handle = c10::Dispatcher::singleton().findSchema(*op.operator_name());
  if (!handle || std::ranges::none_of(tensors_among(arguments), is_traced)) return;
  frame = {&handle->schema(), std::vector(arguments.begin(), arguments.end()), find_translation(short_name(op.name()))};
  frame.is_composite =
      frame.translation == nullptr && handle->hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd);
  // The graph needs a constant as it is before the operator writes to it.
  if (frame.schema->is_mutable() && arguments.front().isTensor() && arguments.front().toTensor().defined())
    bind(arguments.front().toTensor(), value_of(arguments.front().toTensor()));
}

void Tracer::op_ended(const at::RecordFunction& op, int /*depth*/) {
  const Frame frame = std::move(frames_.back());
  frames_.pop_back();
  if (frame.schema == nullptr) return;
  const std::vector<at::Tensor> results = tensors_among(results_of(op));
  if (!frame.is_composite) return translate(frame, results);
  for (const at::Tensor& result : results) {
    if (!depends_on_input(result)) bind(result, graph_.unsupported(name_for_user(frame), {}, result.scalar_type()));
  }
}

Value Tracer::translate_result(const Frame& frame, const Call& call) {
  // To ONNX's Reshape, a size of 0 means the input's size.
  if (call.result().numel() == 0 && frame.translation != nullptr) return graph_.constant(call.result().clone());
  std::string reason = name_for_user(frame);
  try {
    if (frame.translation != nullptr && (call.index == 0 || frame.translation->gives_all_results))
      return frame.translation->translate(call).to(call.result().scalar_type());
    if (frame.translation != nullptr) reason = c10::str("result ", call.index + 1, " of ", reason);
  } catch (const Unsupported& limit) {
    reason += limit.what();
  } catch (const std::exception&) {
    reason += " with these arguments";
  }
  // So that the error names the unsupported operators before this one, too.
  std::vector<std::string> inputs;
  for (const at::Tensor& tensor : tensors_among(frame.arguments)) {
    if (depends_on_input(tensor)) inputs.push_back(value_of(tensor).name);
  }
  return graph_.unsupported(reason, std::move(inputs), call.result().scalar_type());
}

void Tracer::translate(const Frame& frame, const std::vector<at::Tensor>& results) {
  if (results.empty()) failure_ = name_for_user(frame) + ", which takes a value that depends on the input to the host";
  std::vector<Value> values;
  for (size_t index = 0; index < results.size(); ++index) {
    const auto lookup = [this](const at::Tensor& tensor) { return value_of(tensor); };
    values.push_back(translate_result(frame, {*frame.schema, frame.arguments, results, index, graph_, lookup}));
  }
  const auto& returns = frame.schema->returns();
  const bool is_in_place = !returns.empty() && returns[0].alias_info() != nullptr && returns[0].alias_info()->isWrite();
  for (size_t index = 0; index < results.size(); ++index) {
    if (const at::Tensor& result = results[index]; is_in_place && result.has_storage()) {
      writes_.insert_or_assign(result.storage().unsafeGetStorageImpl(),
                               Write{result.storage().getWeakStorageImpl(), name_for_user(frame), ++write_count_});
    }
    bind(results[index], values[index]);
  }
}

}  // namespace kindling::detail::onnx
