#include <kindling/engine/replay/detail/operator_facts.hpp>

#include <algorithm>
#include <mutex>
#include <set>
#include <unordered_map>

namespace kindling::detail {
namespace {

bool is_written(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

bool holds_tensors(const c10::Argument& argument) { return argument.type()->str().find("Tensor") != std::string::npos; }

bool has_kernel(const c10::OperatorHandle& handle, c10::DispatchKey key) { return handle.hasKernelForDispatchKey(key); }

OperatorFacts::Kind kind_of(const c10::OperatorHandle& handle) {
  using enum OperatorFacts::Kind;
  static const std::set<std::string_view> allocations{"aten::empty",         "aten::empty_like",
                                                      "aten::empty_strided", "aten::empty_permuted",
                                                      "aten::new_empty",     "aten::new_empty_strided"};
  // Their schemas do not say that they only wrap the memory of their arguments, or have none.
  static const std::set<std::string_view> views{"aten::_unsafe_view", "aten::unsafe_split",
                                                "aten::unsafe_split_with_sizes", "aten::_efficientzerotensor",
                                                "aten::_sparse_coo_tensor_with_dims_and_tensors"};
  const c10::FunctionSchema& schema = handle.schema();
  if (has_kernel(handle, c10::DispatchKey::CompositeImplicitAutograd) && !has_kernel(handle, c10::DispatchKey::CPU) &&
      !has_kernel(handle, c10::DispatchKey::CompositeExplicitAutograd)) {
    // It reads its labels to check them, which it can do in a replay too.
    return schema.name() == "aten::one_hot" ? kernel : composite;
  }
  if (allocations.contains(schema.name())) return allocation;
  if (views.contains(schema.name()) || handle.hasTag(at::Tag::inplace_view)) return view;
  if (schema.is_mutable() || schema.returns().empty() || handle.hasTag(at::Tag::data_dependent_output)) return kernel;
  const auto is_new_tensor = [](const c10::Argument& each) { return holds_tensors(each) && !each.alias_info(); };
  return std::ranges::any_of(schema.returns(), is_new_tensor) ? kernel : view;
}

// Only a structured operator, which this key marks, is sure to run one kernel for both of its overloads. The losses
// among them use their result as scratch space, and resize it.
std::optional<c10::OperatorHandle> out_overload_of(const c10::OperatorHandle& handle) {
  const c10::FunctionSchema& schema = handle.schema();
  if (!has_kernel(handle, c10::DispatchKey::CompositeExplicitAutogradNonFunctional) || schema.is_mutable() ||
      !has_kernel(handle, c10::DispatchKey::CPU) || schema.name().ends_with("loss"))
    return std::nullopt;
  const auto are_alike = [](const c10::Argument& a, const c10::Argument& b) {
    return a.name() == b.name() && *a.type() == *b.type();
  };
  static const std::vector<c10::OperatorName> all_names = c10::Dispatcher::singleton().getAllOpNames();
  for (const c10::OperatorName& name : all_names) {
    const auto other = name.name == schema.name() ? c10::Dispatcher::singleton().findSchema(name) : std::nullopt;
    if (!other || !has_kernel(*other, c10::DispatchKey::CPU)) continue;
    const c10::ArrayRef<c10::Argument> arguments = other->schema().arguments();
    const size_t inputs = schema.arguments().size();
    if (arguments.size() == inputs + schema.returns().size() &&
        std::ranges::equal(arguments.slice(0, inputs), schema.arguments(), are_alike) &&
        std::ranges::all_of(arguments.slice(inputs), is_written))
      return other;
  }
  return std::nullopt;
}

bool has_dynamic_shape(const OperatorFacts& op, c10::ArrayRef<c10::IValue> arguments) {
  if (op.name == "aten::one_hot") return arguments[1].toInt() < 0;
  if (op.name == "aten::repeat_interleave.Tensor") return arguments[1].isNone();
  if (op.name != "aten::index.Tensor") return op.handle.hasTag(at::Tag::dynamic_output_shape);
  bool has_mask = false;
  for_each_tensor(arguments.slice(1),
                  [&](const at::Tensor& index) { has_mask = has_mask || index.element_size() == 1; });
  return has_mask;
}

}  // namespace

const OperatorFacts& OperatorFacts::of(const c10::OperatorName& name) {
  static std::mutex mutex;
  static std::unordered_map<c10::OperatorName, OperatorFacts> known;
  const std::scoped_lock lock(mutex);
  if (const auto found = known.find(name); found != known.end()) return found->second;
  const auto handle = c10::Dispatcher::singleton().findSchemaOrThrow(name.name.c_str(), name.overload_name.c_str());
  // BatchNorm's schemas do not say that it writes its running statistics.
  const bool writes = handle.schema().is_mutable() || name.name.find("batch_norm") != std::string::npos;
  OperatorFacts facts{.handle = handle,
                      .name = c10::toString(name),
                      .kind = kind_of(handle),
                      .writes_arguments = writes,
                      .is_random = handle.hasTag(at::Tag::nondeterministic_seeded),
                      .out_overload = out_overload_of(handle)};
  return known.emplace(name, std::move(facts)).first->second;
}

std::optional<std::string> OperatorFacts::obstacle(c10::ArrayRef<c10::IValue> arguments) const {
  if (!name.starts_with("aten::") && !name.starts_with("kindling::"))
    return "is not one of LibTorch's operators, and may keep state of its own";
  if (handle.hasTag(at::Tag::data_dependent_output)) return "reads a value from a tensor";
  if (has_dynamic_shape(*this, arguments)) return "gives a shape that depends on the data";
  return std::nullopt;
}

}  // namespace kindling::detail
