#include <kindling/engine/replay/detail/kernel_watcher.hpp>

#include <ATen/autocast_mode.h>
#include <ATen/record_function.h>

#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>

namespace kindling::detail {

void KernelWatcher::watch(const std::function<void()>& work) {
  work();
  if (error_) std::rethrow_exception(error_);
}

// Autograd shuts itself out before it calls a kernel. What comes before that, such as autocast's conversions, may be
// saved for the backward pass, and so must be seen.
bool KernelWatcher::is_seen(const at::RecordFunction& op) const {
  const Inside inside = frames_.empty() ? Inside::all : frames_.back().inside;
  if (inside == Inside::all || inside == Inside::none) return inside == Inside::all;
  if (c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutogradFunctionality)) return false;
  return inside == Inside::above_autograd || std::string_view(op.name()) == "aten::clone";
}

void KernelWatcher::op_started(const at::RecordFunction& op, int /*depth*/) {
  if (frames_.empty()) outermost_name_ = op.name();
  const bool is_visible = !error_ && is_seen(op);
  Frame& frame = frames_.emplace_back(Frame{Inside::none});
  const auto name = is_visible ? op.operator_name() : std::nullopt;
  if (!name) return;
  try {
    const OperatorFacts& facts = OperatorFacts::of(*name);
    if (facts.kind == OperatorFacts::Kind::composite) frame.inside = Inside::all;
    if (facts.kind == OperatorFacts::Kind::composite || facts.kind == OperatorFacts::Kind::view) return;
    if (facts.kind == OperatorFacts::Kind::kernel && facts.name != "aten::one_hot")
      frame.inside = facts.handle.schema().is_mutable() ? Inside::saved_copies : Inside::above_autograd;
    const auto arguments = arguments_of(op);
    frame.call = KernelCall{.op = &facts,
                            .arguments = std::vector<c10::IValue>(arguments.begin(), arguments.end()),
                            .has_grad_mode = at::GradMode::is_enabled(),
                            .has_own_kernels = OwnKernels::are_on()};
    if (at::autocast::is_autocast_enabled(at::kCPU)) frame.call->autocast = at::autocast::get_autocast_dtype(at::kCPU);
    kernel_started(*frame.call);
  } catch (...) {
    error_ = std::current_exception();
  }
}

void KernelWatcher::op_ended(const at::RecordFunction& op, int /*depth*/) {
  std::optional<KernelCall> call = std::move(frames_.back().call);
  frames_.pop_back();
  // An operator that has thrown has no results.
  if (!call || error_ || results_of(op).size() != call->op->handle.schema().returns().size()) return;
  try {
    call->results = tensors_in(results_of(op));
    kernel_ended(std::move(*call));
  } catch (...) {
    error_ = std::current_exception();
  }
}

}  // namespace kindling::detail
