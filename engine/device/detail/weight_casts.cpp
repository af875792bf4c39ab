#include <kindling/engine/device/detail/weight_casts.hpp>

#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/empty_like.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include <kindling/engine/device/detail/interception.hpp>

namespace kindling::detail {
namespace {

// A group's gradients arrive together, so it is no larger than a bucket that the ranks exchange.
constexpr int64_t group_elements = 6 << 20;

using WeakWeight = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

thread_local WeightCasts* current_casts = nullptr;
// By its first weight. While a group is here, no other tensor gets one of its addresses.
thread_local std::unordered_map<const c10::TensorImpl*, std::vector<WeakWeight>> weight_groups;

// It grows with each operator that autograd records for the weight.
int64_t uses_of(const at::Tensor& weight) {
  return static_cast<int64_t>(torch::autograd::impl::try_get_grad_accumulator(weight).use_count());
}

struct CastTogether : torch::autograd::Function<CastTogether> {
  static std::vector<at::Tensor> forward(torch::autograd::AutogradContext* context, at::TensorList tensors,
                                         at::ScalarType dtype) {
    context->set_materialize_grads(false);
    context->saved_data["dtype"] = tensors.front().scalar_type();
    std::vector<at::Tensor> copies;
    for (const at::Tensor& each : tensors) copies.push_back(at::empty_like(each, dtype));
    at::_foreach_copy_(copies, tensors);
    return copies;
  }

  // A weight whose copy went unused keeps having no gradient.
  static std::vector<at::Tensor> backward(torch::autograd::AutogradContext* context,
                                          std::vector<at::Tensor> gradients) {
    std::vector<at::Tensor> dense;
    const auto is_dense = [](const at::Tensor& each) { return each.defined() && each.layout() == at::kStrided; };
    std::ranges::copy_if(gradients, std::back_inserter(dense), is_dense);
    if (!dense.empty()) dense = apply(at::TensorList(dense), context->saved_data["dtype"].toScalarType());
    auto next = dense.begin();
    for (at::Tensor& each : gradients) {
      if (is_dense(each)) each = std::move(*next++);
    }
    gradients.emplace_back();
    return gradients;
  }
};

}  // namespace

WeightCasts::WeightCasts(c10::DeviceType device, at::ScalarType narrow) : device_(device), narrow_(narrow) {
  static const torch::Library aten = [] {
    prepare_interception();
    torch::Library made(torch::Library::IMPL, "aten", interception_key, __FILE__, __LINE__);
    made.impl("to.dtype", intercept);
    return made;
  }();
  intercepts_.emplace(interception_key);
  outer_ = std::exchange(current_casts, this);
}

WeightCasts::~WeightCasts() {
  current_casts = outer_;
  // One that went unused may be another model's, whose memory a recording must not read.
  const auto went_unused = [this](const WeakWeight& member) {
    const auto found = ready_.find(member._unsafe_get_target());
    return member.expired() || (found != ready_.end() && found->second.copy.defined());
  };
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): each group is changed alone.
  for (auto& [first, group] : weight_groups) std::erase_if(group, went_unused);
  std::erase_if(weight_groups, [](const auto& each) {
    return each.second.empty() || each.second.front()._unsafe_get_target() != each.first;
  });
  if (singles_.size() < 2) return;
  for (auto next = singles_.begin(); next != singles_.end();) {
    std::vector<WeakWeight>& group = weight_groups[next->unsafeGetTensorImpl()] = {};
    for (int64_t elements = 0; next != singles_.end() && elements < group_elements; ++next) {
      elements += next->numel();
      group.emplace_back(next->getIntrusivePtr());
    }
  }
}

at::Tensor WeightCasts::intercept(const at::Tensor& tensor, at::ScalarType dtype, bool non_blocking, bool copy,
                                  std::optional<at::MemoryFormat> format) {
  const c10::impl::ExcludeDispatchKeyGuard below(interception_key);
  if (current_casts != nullptr && dtype == current_casts->narrow_ && !format && current_casts->takes(tensor)) {
    if (at::Tensor narrowed = current_casts->narrowed(tensor); narrowed.defined()) return narrowed;
  }
  return tensor.to(dtype, non_blocking, copy, format);
}

// A hook would be called even for a weight that was not used.
bool WeightCasts::takes(const at::Tensor& tensor) const {
  return tensor.requires_grad() && tensor.is_leaf() && tensor.scalar_type() == at::kFloat &&
         tensor.device().type() == device_ && tensor.layout() == at::kStrided && !tensor.is_inference() &&
         torch::autograd::impl::hooks(tensor).empty();
}

at::Tensor WeightCasts::narrowed(const at::Tensor& weight) {
  if (!ready_.contains(weight.unsafeGetTensorImpl())) cast_group_of(weight);
  const auto found = ready_.find(weight.unsafeGetTensorImpl());
  if (found == ready_.end()) {
    ready_.emplace(weight.unsafeGetTensorImpl(), Ready{singles_.emplace_back(weight)});
    return {};
  }
  // Each copy is given out once, and only if nothing has changed since it was made. After another use of a tied
  // weight, it would change the order in which the weight's gradients are added.
  at::Tensor copy = std::exchange(found->second.copy, {});
  const bool is_current = copy.defined() && found->second.version == weight._version() &&
                          found->second.uses == uses_of(weight) && copy.requires_grad() == at::GradMode::is_enabled();
  return is_current ? copy : at::Tensor();
}

void WeightCasts::cast_group_of(const at::Tensor& first) {
  const auto group = weight_groups.find(first.unsafeGetTensorImpl());
  if (group == weight_groups.end()) return;
  std::vector<at::Tensor> weights;
  for (const WeakWeight& member : group->second) {
    const at::Tensor weight(member.lock());
    if (weight.defined() && takes(weight) && weight.device() == first.device() &&
        !ready_.contains(weight.unsafeGetTensorImpl()))
      weights.push_back(weight);
  }
  const std::vector<at::Tensor> copies = CastTogether::apply(at::TensorList(weights), narrow_);
  for (size_t i = 0; i < weights.size(); ++i)
    ready_.emplace(weights[i].unsafeGetTensorImpl(),
                   Ready{weights[i], weights[i]._version(), uses_of(weights[i]), copies[i]});
}

}  // namespace kindling::detail
