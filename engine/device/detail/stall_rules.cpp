#include <kindling/engine/device/detail/stall_rules.hpp>

#include <algorithm>
#include <array>
#include <string_view>

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/device/detail/op_watcher.hpp>

namespace kindling::detail {
namespace {

using Arguments = c10::ArrayRef<const c10::IValue>;

struct StallRule {
  /// With `*` for any text.
  std::string_view op;
  const char* remedy;
  bool (*applies)(Arguments) = nullptr;
};

constexpr const char* keep_it_a_tensor =
    "keep it a 0-dim tensor: return it from the step and let a metric add it up, or ask with read_later()";
constexpr const char* keep_the_shape =
    "the result's size depends on the values; use the three-argument where(), which keeps the shape";
constexpr const char* sort_instead = "the result's size depends on the values; use sort() and sums of a fixed size";

// Operators that call one of these, such as indexing by a mask, are caught through it.
constexpr std::array stall_rules{
    StallRule{"_local_scalar_dense", keep_it_a_tensor},
    StallRule{"equal", "compare with eq() and all(), and keep the result a tensor"},
    StallRule{"bincount", "add into a tensor of a fixed size, with scatter_add_() or index_add_()"},
    StallRule{"histc", "give it the range",
              [](Arguments a) { return a[2].toScalar().toDouble() == a[3].toScalar().toDouble(); }},
    StallRule{"nonzero", keep_the_shape},
    StallRule{"masked_select", keep_the_shape},
    StallRule{"*unique*", sort_instead},
    StallRule{"mode", sort_instead},
    StallRule{"_coalesce", sort_instead},
    StallRule{"one_hot", "give it the number of classes", [](Arguments a) { return a[1].toInt() < 0; }},
    StallRule{"repeat_interleave", "give it output_size", [](Arguments a) { return a.size() == 2 && a[1].isNone(); }},
};

constexpr std::array cpu_only_readers{"_fused_*", "_amp_*", "_assert_async",     "one_hot",         "std*",
                                      "var*",     "histc",  "repeat_interleave", "_embedding_bag*", "fill_"};

std::string_view short_name(const at::RecordFunction& op) {
  return std::string_view(op.name()).substr(std::size("aten:"));
}

// A copy into pageable memory waits even if it is asked not to.
bool is_blocking_copy(Arguments arguments) {
  const at::Tensor& to = arguments[0].toTensor();
  const at::Tensor& from = arguments[1].toTensor();
  if (to.is_cpu() == from.is_cpu() || to.numel() == 0) return false;
  return !arguments[2].toBool() || (to.is_cpu() && !to.is_pinned());
}

}  // namespace

const char* remedy_for_stall(const at::RecordFunction& op, c10::DeviceType device) {
  const std::string_view name = short_name(op);
  const Arguments arguments = arguments_of(op);
  if (arguments.empty() || !arguments[0].isTensor() || !arguments[0].toTensor().defined()) return nullptr;
  if (name == "copy_" && is_blocking_copy(arguments)) {
    return "put constants and indices on the device once, send new data with upload(), and ask for values with "
           "read_later()";
  }
  const at::Tensor& first = arguments[0].toTensor();
  if (first.device().type() != device || first.unsafeGetTensorImpl()->is_wrapped_number()) return nullptr;
  for (const StallRule& rule : stall_rules) {
    if (matches(rule.op, name) && (rule.applies == nullptr || rule.applies(arguments))) return rule.remedy;
  }
  return nullptr;
}

bool reads_only_on_cpu(const at::RecordFunction& op) {
  // The outer forms of repeat_interleave have yet to call the one that decides.
  if (short_name(op) == "repeat_interleave" && arguments_of(op).size() > 2) return false;
  return std::ranges::any_of(cpu_only_readers, [&](const char* pattern) { return matches(pattern, short_name(op)); });
}

}  // namespace kindling::detail
