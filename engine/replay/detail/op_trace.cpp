#include <kindling/engine/replay/detail/op_trace.hpp>

#include <algorithm>
#include <set>
#include <sstream>

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>

#include <kindling/engine/device/detail/op_values.hpp>
#include <kindling/engine/device/detail/op_watcher.hpp>

namespace kindling::detail {
namespace {

const void* storage_of(const c10::IValue& value) {
  const bool has_storage = value.isTensor() && value.toTensor().has_storage();
  return has_storage ? value.toTensor().storage().unsafeGetStorageImpl() : nullptr;
}

class Tracer final : public OpWatcher {
 public:
  explicit Tracer(c10::Device device) : device_(device) {}

  void op_started(const at::RecordFunction& op, int depth) override {
    if (depth > 0) return;
    inputs_.clear();
    std::ostringstream arguments;
    arguments.precision(17);
    for_each_leaf(arguments_of(op), [&](const c10::IValue& leaf) {
      inputs_.insert(storage_of(leaf));
      print(arguments, op, leaf);
      arguments << ", ";
    });
    trace.calls.push_back({op.name(), arguments.str()});
  }

  // At any depth, because what an inner operator makes may be saved for the backward pass.
  void op_ended(const at::RecordFunction& op, int /*depth*/) override {
    for_each_leaf(results_of(op), [&](const c10::IValue& leaf) {
      if (!inputs_.contains(storage_of(leaf))) made_here_.insert(storage_of(leaf));
    });
  }

  OpTrace trace;

 private:
  void made_announced(const at::Tensor& tensor) override { made_here_.insert(storage_of(tensor)); }

  void print(std::ostream& text, const at::RecordFunction& op, const c10::IValue& value) {
    if (!value.isTensor()) {
      text << (value.isGenerator() ? c10::IValue() : value);
      return;
    }
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.defined()) return;
    // A number on the host goes into the kernel's arguments, and so into the graph.
    const bool is_number = tensor.is_cpu() && tensor.dim() == 0 &&
                           (!device_.is_cpu() || tensor.unsafeGetTensorImpl()->is_wrapped_number());
    if (is_number) text << tensor.item();
    if (!tensor.unsafeGetTensorImpl()->is_wrapped_number() && tensor.device() != device_ && !trace.obstacle) {
      if (!is_number || !made_here_.contains(storage_of(value)))
        trace.obstacle = c10::str(op.name(), " uses a tensor on ", tensor.device());
    }
    if (is_number) return;
    text << tensor.scalar_type() << tensor.sizes();
    if (!tensor.has_storage() || made_here_.contains(storage_of(value))) return;
    text << " at " << tensor.const_data_ptr();
    trace.held.push_back(tensor.storage());
  }

  c10::Device device_;
  std::set<const void*> inputs_;
  std::set<const void*> made_here_;
};

}  // namespace

OpTrace OpTrace::of(c10::Device device, const std::function<void()>& work) {
  Tracer tracer(device);
  tracer.trace.add_interludes_of(work);
  return std::move(tracer.trace);
}

void OpTrace::add_interludes_of(const std::function<void()>& work, const std::function<void()>& on_interlude) {
  const InterludeScope scope([&](const Interlude& interlude) {
    on_interlude();
    interludes.push_back({interlude, interlude()});
    calls.push_back({"the exchange between the ranks", interludes.back().answer});
    return interludes.back().answer;
  });
  work();
  if (scope.has_stray_collective()) obstacle = "it makes a collective call of its own, or synchronizes BatchNorm";
}

std::optional<std::string> OpTrace::difference(const OpTrace& next) const {
  const auto [ours, theirs] = std::ranges::mismatch(calls, next.calls);
  if (ours == calls.end() && theirs == next.calls.end()) return std::nullopt;
  if (ours == calls.end() || theirs == next.calls.end() || ours->op != theirs->op) {
    return c10::str("its operators change from step to step, at ", (ours == calls.end() ? theirs : ours)->op);
  }
  return c10::str("a number, a shape or a tensor that it gives ", ours->op, " changes from step to step");
}

}  // namespace kindling::detail
