#include <kindling/engine/device/detail/stall_rules.hpp>

#include <algorithm>
#include <array>
#include <string_view>

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>
#include <torch/csrc/autograd/function.h>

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
  /// Whether the operators that call this one wait too.
  bool stalls_callers = true;
};

constexpr const char* keep_it_a_tensor =
    "keep it a 0-dim tensor: return it from the step and let a metric add it up, or ask with read_later()";
constexpr const char* keep_the_shape =
    "the result's size depends on the values; use the three-argument where(), which keeps the shape";
constexpr const char* sort_instead = "the result's size depends on the values; use sort() and sums of a fixed size";
constexpr const char* factor_beforehand =
    "factor the matrix outside the loop, or use linalg_solve_ex() or linalg_cholesky_ex(), which do not wait";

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
    StallRule{"*ctc_loss*", "LibTorch waits inside it; keep it out of steps that must not wait"},
    StallRule{"linalg_lu", factor_beforehand},
    StallRule{"linalg_ldl_*", factor_beforehand},
    // Operators such as linalg_det call these two, and do not wait.
    StallRule{.op = "linalg_lu_factor_ex", .remedy = factor_beforehand, .stalls_callers = false},
    StallRule{.op = "_lu_with_info", .remedy = factor_beforehand, .stalls_callers = false},
    StallRule{"one_hot", "give it the number of classes", [](Arguments a) { return a[1].toInt() < 0; }},
    StallRule{"repeat_interleave", "give it output_size", [](Arguments a) { return a.size() == 2 && a[1].isNone(); }},
};

constexpr std::array cpu_only_readers{"_fused_*",
                                      "_amp_*",
                                      "_assert_async",
                                      "one_hot",
                                      "std*",
                                      "var*",
                                      "histc",
                                      "repeat_interleave",
                                      "_embedding_bag*",
                                      "fill_",
                                      "linalg_lu_solve",
                                      "*quantile",
                                      "multilabel_margin_loss*",
                                      "rrelu*"};

// The backward passes that share a gradient among equal values. Only the CPU's forms of them read values.
bool is_in_backward_of_extreme() {
  const auto node = torch::autograd::get_current_node();
  const std::array names{"MaxBackward1", "MinBackward1", "MedianBackward0", "NanmedianBackward0"};
  return node && std::ranges::count(names, node->name()) > 0;
}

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

const char* remedy_for_stall(const at::RecordFunction& op, int depth, c10::DeviceType device) {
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
    if (depth > 0 && !rule.stalls_callers) continue;
    if (matches(rule.op, name) && (rule.applies == nullptr || rule.applies(arguments))) return rule.remedy;
  }
  return nullptr;
}

bool reads_only_on_cpu(const at::RecordFunction& op) {
  // The outer forms of repeat_interleave have yet to call the one that decides.
  if (short_name(op) == "repeat_interleave" && arguments_of(op).size() > 2) return false;
  if (short_name(op) == "item" || short_name(op) == "masked_fill_") return is_in_backward_of_extreme();
  return std::ranges::any_of(cpu_only_readers, [&](const char* pattern) { return matches(pattern, short_name(op)); });
}

}  // namespace kindling::detail
