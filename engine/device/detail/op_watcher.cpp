#include <kindling/engine/device/detail/op_watcher.hpp>

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>

namespace kindling::detail {

c10::ArrayRef<const c10::IValue> arguments_of(const at::RecordFunction& op) {
  return op.inputs().slice(op.inputs().size() - std::min(op.inputs().size(), op.num_inputs()));
}

c10::ArrayRef<c10::IValue> results_of(const at::RecordFunction& op) {
  const c10::ArrayRef<c10::IValue> stack = op.outputs();
  return stack.slice(stack.size() - std::min(stack.size(), op.num_outputs()));
}

struct OpCallbacks {
  static inline thread_local OpWatcher* of_this_thread = nullptr;
  // Autograd's device threads inherit a callback but not our thread-local pointer. They report to the newest watcher.
  static inline std::vector<OpWatcher*> all;
  static inline std::mutex mutex;

  template <class Tell>
  static void tell_watchers(const at::RecordFunction& op, const Tell& tell) {
    const bool is_custom = !std::string_view(op.name()).starts_with("aten::");
    if (is_custom && !op.operator_name()) return;  // It is only a named scope.
    const at::DisableRecordFunctionGuard not_our_own_ops;
    const std::scoped_lock lock(mutex);
    OpWatcher* watcher = of_this_thread == nullptr && !all.empty() ? all.back() : of_this_thread;
    for (; watcher != nullptr; watcher = watcher->outer_) {
      if (!is_custom || watcher->sees_custom_operators_) tell(*watcher);
    }
  }

  static std::unique_ptr<at::ObserverContext> start(const at::RecordFunction& op) {
    tell_watchers(op, [&](OpWatcher& watcher) { watcher.op_started(op, watcher.depth_++); });
    return nullptr;
  }

  static void end(const at::RecordFunction& op, at::ObserverContext* /*context*/) {
    tell_watchers(op, [&](OpWatcher& watcher) { watcher.op_ended(op, --watcher.depth_); });
  }
};

OpWatcher* OpWatcher::innermost() noexcept { return OpCallbacks::of_this_thread; }

void OpWatcher::announce_host_work(const char* what) {
  for (OpWatcher* watcher = innermost(); watcher != nullptr; watcher = watcher->outer_)
    watcher->host_work_announced(what);
}

void OpWatcher::run_as_operator(c10::function_ref<void()> work) {
  const auto deepen = [](int levels) {
    const std::scoped_lock lock(OpCallbacks::mutex);
    for (OpWatcher* watcher = innermost(); watcher != nullptr; watcher = watcher->outer_) watcher->depth_ += levels;
  };
  deepen(1);
  const auto rise = c10::make_scope_exit([&] { deepen(-1); });
  work();
}

void OpWatcher::announce_made(const at::Tensor& tensor) {
  for (OpWatcher* watcher = innermost(); watcher != nullptr; watcher = watcher->outer_) watcher->made_announced(tensor);
}

OpWatcher::OpWatcher(bool sees_custom_operators)
    : outer_(std::exchange(OpCallbacks::of_this_thread, this)), sees_custom_operators_(sees_custom_operators) {
  const std::scoped_lock lock(OpCallbacks::mutex);
  OpCallbacks::all.push_back(this);
  if (outer_ != nullptr) return;
  callback_ = at::addThreadLocalCallback(at::RecordFunctionCallback(OpCallbacks::start, OpCallbacks::end)
                                             .needsInputs(true)
                                             .needsOutputs(true)
                                             .scopes({at::RecordScope::FUNCTION}));
}

OpWatcher::~OpWatcher() {
  if (outer_ == nullptr) at::removeCallback(callback_);
  OpCallbacks::of_this_thread = outer_;
  const std::scoped_lock lock(OpCallbacks::mutex);
  std::erase(OpCallbacks::all, this);
}

}  // namespace kindling::detail
