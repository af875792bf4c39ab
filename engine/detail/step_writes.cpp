#include <kindling/engine/detail/step_writes.hpp>

#include <algorithm>
#include <set>
#include <span>
#include <string_view>

#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>
#include <torch/csrc/autograd/graph_task.h>

#include <kindling/engine/detail/engine_parts.hpp>
#include <kindling/engine/device/detail/op_values.hpp>
#include <kindling/engine/device/detail/op_watcher.hpp>
#include <kindling/engine/device/sync_guard.hpp>

namespace kindling::detail {
namespace {

const void* memory_identity(const at::Tensor& tensor) {
  return tensor.defined() && tensor.has_storage() ? tensor.storage().unsafeGetStorageImpl() : nullptr;
}

template <class Visit>
void for_each_dense_tensor(OpValues values, const Visit& visit) {
  for_each_tensor(values, [&](const at::Tensor& tensor) {
    if (tensor.has_storage()) visit(tensor);
  });
}

// Notes the tensors that some work uses, and did not make.
class UseWatcher final : public OpWatcher {
 public:
  struct Use {
    /// A strong pointer would keep a tensor's history, which a recomputed block drops.
    c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> weak;
    const void* memory;
    int64_t version;
    bool is_statistic = false;
    bool is_changed_in_forward = false;

    /// Undefined if nothing has kept it.
    [[nodiscard]] at::Tensor tensor() const { return at::Tensor(weak.lock()); }
    [[nodiscard]] bool has_changed() const { return !weak.expired() && tensor()._version() != version; }
  };

  UseWatcher() = default;

  void op_started(const at::RecordFunction& op, int /*depth*/) override {
    if (!has_left_forward_ && torch::autograd::get_current_graph_task_id() != -1) {
      has_left_forward_ = true;
      for (Use& each : uses) each.is_changed_in_forward = each.has_changed();
    }
    const std::string_view name = op.name();
    const auto arguments = arguments_of(op);
    if (arguments.empty()) return;
    // What is overwritten before it is read carries nothing from step to step.
    const auto ignore = [this](const at::Tensor& tensor) { seen_.insert(memory_identity(tensor)); };
    if (name == "aten::copy_" || name == "aten::zero_" || name == "aten::fill_")
      for_each_dense_tensor(arguments.slice(0, 1), ignore);
    if (std::string_view(op.overload_name()).ends_with("out"))
      for_each_dense_tensor(arguments.slice(arguments.size() - 1), ignore);
    for_each_dense_tensor(arguments, [this](const at::Tensor& tensor) {
      if (seen_.insert(memory_identity(tensor)).second && !tensor.is_inference())
        uses.push_back({decltype(Use::weak)(tensor.getIntrusivePtr()), memory_identity(tensor), tensor._version()});
    });
    // These two write their statistics without counting a version.
    if ((name != "aten::batch_norm" && name != "aten::instance_norm") || !arguments[5].toBool()) return;
    for_each_dense_tensor(arguments.slice(3, 2), [this](const at::Tensor& statistic) {
      for (Use& each : uses) each.is_statistic = each.is_statistic || each.tensor().is_same(statistic);
    });
  }

  void op_ended(const at::RecordFunction& op, int /*depth*/) override {
    for_each_dense_tensor(results_of(op), [this](const at::Tensor& tensor) { seen_.insert(memory_identity(tensor)); });
  }

  std::vector<Use> uses;

 private:
  std::set<const void*> seen_;
  bool has_left_forward_ = false;
};

void forget_memory(const void* memory, std::vector<at::Tensor>& tensors) {
  std::erase_if(tensors, [&](const at::Tensor& each) { return memory_identity(each) == memory; });
}

}  // namespace

void StepWrites::watch(const EngineParts& parts, c10::function_ref<void()> step) {
  const NamedTensors untracked = parts.tracked.untracked_parameters();
  if (untracked.empty() && !always_watches_) return step();
  {
    UseWatcher watcher;
    step();
    for (const UseWatcher::Use& each : watcher.uses) {
      if (each.weak.expired()) continue;
      if (each.is_statistic || (each.tensor().requires_grad() && each.has_changed()) ||
          (each.is_changed_in_forward && !untracked.empty()))
        doubtful_.push_back(each.tensor());
    }
  }
  for (const NamedTensors& saved : {parts.tracked.weights(), untracked}) {
    for (const NamedTensor& each : saved) forget_memory(memory_identity(each.tensor), doubtful_);
  }
  if (doubtful_.empty() || !parts.state.batch.has_gathered()) return;
  for (const Field& field : parts.state.batch) forget_memory(memory_identity(field.tensor), doubtful_);
}

// Any object may be the one that saves a tensor, and to do so it must copy it.
void StepWrites::require_saved(const EngineParts& parts) const {
  if (doubtful_.empty()) return;
  const AllowSync deliberate;
  UseWatcher watcher;  // NOLINT(misc-const-correctness): the operators change it.
  static_cast<void>(parts.tracked.save());
  static_cast<void>(parts.values.save());
  for (const UseWatcher::Use& each : watcher.uses) forget_memory(each.memory, doubtful_);
  if (doubtful_.empty()) return;
  throw InputError("the step changes a tensor of shape ", doubtful_.front().sizes(),
                   ", such as a model's buffer, that would not be saved, so a resumed run would differ; ",
                   "pass the model or the tensor to engine.track(name, object)");
}

}  // namespace kindling::detail
