#include <kindling/engine/optim/bundled_optimizer.hpp>

#include <algorithm>
#include <set>

#include <ATen/core/grad_mode.h>
#include <ATen/core/ivalue.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>
#include <c10/core/InferenceMode.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/detail/require.hpp>
#include <kindling/engine/device/detail/op_watcher.hpp>
#include <kindling/engine/device/device.hpp>
#include <kindling/engine/device/host.hpp>
#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>
#include <kindling/engine/kernels/cpu/detail/table.hpp>
#include <kindling/engine/kernels/cpu/detail/update.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>
#include <kindling/engine/optim/detail/patterns.hpp>
#include <kindling/engine/optim/detail/sparse.hpp>

namespace kindling::detail {
namespace {

bool same_place(const at::Tensor& tensor, const at::TensorOptions& options) {
  return tensor.device() == options.device() && tensor.dtype() == options.dtype();
}

at::Tensor empty_laid_out_like(const at::Tensor& parameter) {
  return at::empty_strided(parameter.sizes(), parameter.strides(), parameter.options());
}

// The kernels walk memory in order. Given unequal strides, the CPU's pair up the wrong elements without a word.
at::Tensor laid_out_like(const at::Tensor& parameter, const at::Tensor& tensor) {
  if (!same_place(tensor, parameter.options())) {
    return empty_laid_out_like(parameter).copy_(upload(tensor, parameter.device()));
  }
  if (tensor.strides() == parameter.strides()) return tensor;
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    if (tensor.size(d) > 1 && tensor.stride(d) != parameter.stride(d))
      return empty_laid_out_like(parameter).copy_(tensor);
  }
  return tensor.as_strided(parameter.sizes(), parameter.strides());
}

}  // namespace

BundledOptimizer::BundledOptimizer(const NamedTensors& parameters, double lr, double weight_decay,
                                   const std::vector<ParameterGroup>& groups, std::vector<Moment> moments)
    : groups_{{lr, weight_decay}}, moments_(std::move(moments)) {
  if (parameters.empty()) throw InputError("the optimizer was given no parameters");
  std::vector<NamedTensors> members;
  for (const ParameterGroup& group : groups) {
    groups_.push_back({group.lr.value_or(lr), group.weight_decay.value_or(weight_decay), group.match});
    if (members.emplace_back(matching(group.match, parameters, parameters)).empty())
      throw InputError("no parameter matches the group \"", group.match, "\"; ",
                       suggest_pattern(group.match, parameters));
  }
  for (const Group& group : groups_) {
    require_not_negative("lr", group.lr);
    require_not_negative("weight_decay", group.weight_decay);
  }

  std::set<const void*> seen;
  for (const NamedTensor& item : parameters) {
    if (!seen.insert(item.tensor.unsafeGetTensorImpl()).second) continue;  // Tied weights take one step, not two.
    if (!item.tensor.is_floating_point() || !item.tensor.is_leaf()) {
      throw InputError("cannot optimize \"", item.name, "\": a parameter is a floating-point leaf tensor");
    }
    const auto group = std::ranges::find_if(members, [&](const auto& each) { return holds_tensor(each, item.tensor); });
    parameters_.add(item.name, item.tensor);
    slots_.push_back(
        {item.name, item.tensor, group == members.end() ? 0 : static_cast<size_t>(group - members.begin()) + 1});
  }
}

// Up to release 0.2.0, a pattern had to fit the whole of a parameter's first name. Such a run keeps its groups.
void BundledOptimizer::group_by_whole_names() {
  groups_by_whole_names_ = true;
  for (Slot& slot : slots_) {
    const auto found = std::find_if(groups_.begin() + 1, groups_.end(),
                                    [&](const Group& each) { return matches(each.match, slot.name); });
    const size_t group = found == groups_.end() ? 0 : static_cast<size_t>(found - groups_.begin());
    if (std::exchange(slot.group, group) != group) buckets_.clear();
  }
  place();
}

// Sorts the parameters into buckets: at first, and again if the model has since moved to another device or dtype.
void BundledOptimizer::place() {
  const auto is_current = [&](const Bucket& bucket) {
    return std::ranges::all_of(bucket.slots, [&](size_t i) { return same_place(slots_[i].parameter, bucket.options); });
  };
  if (!buckets_.empty() && std::ranges::all_of(buckets_, is_current)) return;

  buckets_.clear();
  for (size_t i = 0; i < slots_.size(); ++i) {
    const Slot& slot = slots_[i];
    auto bucket = std::ranges::find_if(buckets_, [&](const Bucket& each) {
      return each.group == slot.group && same_place(slot.parameter, each.options);
    });
    if (bucket == buckets_.end()) bucket = buckets_.insert(bucket, {slot.group, slot.parameter.options()});
    bucket->slots.push_back(i);
  }
  for (Bucket& bucket : buckets_) {
    const at::Device device = bucket.options.device();
    bucket.counts = at::zeros(std::ssize(bucket.slots), bucket.options.dtype(at::kLong));
    bucket.steps = at::zeros(std::ssize(bucket.slots), bucket.options.dtype(at::kFloat));
    // CUDA's kernels take a float32 rate only.
    const bool is_wide = device.is_cpu() && bucket.options.dtype() == at::kDouble;
    bucket.lr = at::full({}, groups_[bucket.group].lr, bucket.options.dtype(is_wide ? at::kDouble : at::kFloat));
    for (int64_t i = 0; i < std::ssize(bucket.slots); ++i) {
      Slot& slot = slots_[bucket.slots[i]];
      if (slot.count.defined()) bucket.counts[i].copy_(upload(slot.count, device));
      slot.count = bucket.counts[i];
      slot.step = bucket.steps[i];
      slot.lr = bucket.lr;
    }
  }
}

void BundledOptimizer::lay_out_moments(Slot& slot) const {
  if (!slot.parameter.is_non_overlapping_and_dense()) {
    throw InputError("cannot optimize \"", slot.name, "\": its memory has gaps; make it contiguous");
  }
  for (size_t i = slot.moments.size(); i < moments_.size(); ++i) {
    const at::Tensor& moment = slot.moments.emplace_back(empty_laid_out_like(slot.parameter));
    if (moment.is_cpu()) prefer_huge_pages(moment.data_ptr(), moment.nbytes());
    moment.fill_(moments_[i].initial);
  }
  for (at::Tensor& moment : slot.moments) {
    if (moment.sizes() != slot.parameter.sizes()) {
      throw InputError("\"", slot.name, "\" now has shape ", slot.parameter.sizes(),
                       ", but the optimizer's state for it has shape ", moment.sizes(), "; make a new optimizer");
    }
    moment = laid_out_like(slot.parameter, moment);
  }
}

void BundledOptimizer::step_unless(const at::Tensor& skip) {
  const at::NoGradGuard no_grad;
  place();
  for (const Bucket& bucket : buckets_) step_bucket(bucket, skip);
}

void BundledOptimizer::step_bucket(const Bucket& bucket, const at::Tensor& skip) {
  struct Touched {
    at::Tensor whole;
    at::Tensor ids;
    at::Tensor firsts;
    at::Tensor rows;
  };
  Call call;
  call.moments.resize(moments_.size());
  std::vector<Touched> touched;
  std::vector<at::Tensor> counts;
  for (const size_t index : bucket.slots) {
    Slot& slot = slots_[index];
    const at::Tensor& gradient = slot.parameter.grad();
    if (!gradient.defined()) continue;
    if (gradient.layout() != at::kStrided && !updates_rows_separately())
      throw InputError("\"", slot.name, "\" has a sparse gradient, but this optimizer updates whole tensors");
    lay_out_moments(slot);
    // Of a table with a sparse gradient, the kernel gets copies of the touched rows. Where a row is there several
    // times, its first copy is written back each time, so the order of the writes does not matter.
    const auto rows = gradient.layout() == at::kStrided ? std::nullopt : std::optional(SummedRows(gradient));
    const auto argument = [&](const at::Tensor& whole) {
      return rows ? touched.emplace_back(Touched{whole, rows->ids, rows->firsts, whole.index_select(0, rows->ids)}).rows
                  : whole;
    };
    call.parameters.push_back(argument(slot.parameter));
    call.gradients.push_back(laid_out_like(call.parameters.back(), rows ? rows->sums : gradient));
    for (size_t i = 0; i < moments_.size(); ++i) call.moments.at(i).push_back(argument(slot.moments[i]));
    call.steps.push_back(slot.step);
    // The CPU's kernels make a contiguous copy of any other gradient, and do not use it.
    if (slot.parameter.is_cpu() && !call.parameters.back().is_contiguous() && rule_settings()) {
      const auto flatten = [](std::vector<at::Tensor>& all) {
        all.back() = all.back().detach().as_strided({all.back().numel()}, {1});
      };
      flatten(call.parameters);
      flatten(call.gradients);
      std::ranges::for_each(call.moments, flatten);
    }
    counts.push_back(slot.count);
  }
  if (counts.empty()) return;
  if (counts.size() == bucket.slots.size()) counts = {bucket.counts};
  call.lr = bucket.lr;
  call.weight_decay = groups_[bucket.group].weight_decay;
  if (skip.defined()) call.skip = upload(skip, bucket.options.device());

  for (const at::Tensor& count : counts) {
    if (call.skip) {
      count.add_(call.skip->ne(1));
    } else {
      count.add_(1);
    }
  }
  bucket.steps.copy_(bucket.counts);
  // LibTorch's fused kernels wake the threads once for each parameter.
  if (!OwnKernels::are_on() || !apply_kernel(call)) apply(call);
  for (const auto& [whole, ids, firsts, rows] : touched) whole.index_copy_(0, ids, rows.index_select(0, firsts));
  // The kernels do not, and autograd needs it to notice a graph that holds the old weights.
  for (const at::Tensor& parameter : call.parameters) parameter.unsafeGetTensorImpl()->bump_version();
}

bool BundledOptimizer::apply_kernel(const Call& call) const {
  const std::optional<RuleSettings> settings = rule_settings();
  const auto is_plain_float = [](const at::Tensor& gradient) { return is_plain(gradient, at::kFloat); };
  if (!settings || kernels::all_entries().empty() || !std::ranges::all_of(call.gradients, is_plain_float)) return false;
  std::vector<at::Tensor> moments;
  for (const auto& moment : call.moments) moments.insert(moments.end(), moment.begin(), moment.end());
  kernels::run("kindling::update", {call.parameters, call.gradients, moments, call.steps, call.lr,
                                    call.skip ? c10::IValue(call.skip->to(at::kFloat)) : c10::IValue(),
                                    call.weight_decay, kernels::as_numbers(*settings)});
  return true;
}

void BundledOptimizer::begin_host_step(const std::vector<size_t>& places, std::vector<HostUpdate>& updates) {
  place();
  updates.clear();
  std::pair<size_t, int64_t> last{};
  for (const size_t index : places) {
    Slot& slot = slots_[index];
    const auto is_ready = [&](const at::Tensor& each) {
      return each.is_cpu() && each.scalar_type() == at::kFloat && each.is_contiguous() &&
             each.sizes() == slot.parameter.sizes();
    };
    if (slot.moments.size() < moments_.size() || !std::ranges::all_of(slot.moments, is_ready)) lay_out_moments(slot);
    const std::pair group_and_step(slot.group, ++*slot.count.data_ptr<int64_t>());
    const Group& group = groups_[slot.group];
    const bool is_as_last = std::exchange(last, group_and_step) == group_and_step;
    HostUpdate update{is_as_last ? updates.back().rule : rule_settings()->at(group.lr, group.weight_decay, last.second),
                      slot.parameter.data_ptr<float>(),
                      {}};
    for (size_t i = 0; i < moments_.size(); ++i) update.moments.at(i) = slot.moments[i].data_ptr<float>();
    updates.push_back(update);
    slot.parameter.unsafeGetTensorImpl()->bump_version();
  }
}

std::vector<DeviceUpdate> BundledOptimizer::begin_device_step(const std::vector<size_t>& places) {
  const at::NoGradGuard no_grad;
  place();
  std::vector<DeviceUpdate> updates;
  for (const size_t index : places) {
    Slot& slot = slots_[index];
    lay_out_moments(slot);
    DeviceUpdate& update = updates.emplace_back();
    update.source = {slot.count.data_ptr<int64_t>(), slot.lr.const_data_ptr<float>(), groups_[slot.group].weight_decay};
    for (size_t i = 0; i < moments_.size(); ++i) update.moments.at(i) = slot.moments[i].data_ptr<float>();
    slot.parameter.unsafeGetTensorImpl()->bump_version();
  }
  return updates;
}

void BundledOptimizer::set_group_lr(size_t group, double lr) {
  if (std::exchange(groups_[group].lr, lr) == lr) return;
  for (const Bucket& bucket : buckets_) {
    if (bucket.group != group) continue;
    // An operator call would slow a small fused step. But a step that is being recorded must be seen to set its rate.
    if (bucket.lr.is_cpu() && bucket.lr.scalar_type() == at::kFloat && OpWatcher::innermost() == nullptr) {
      *bucket.lr.data_ptr<float>() = static_cast<float>(lr);
    } else {
      bucket.lr.fill_(lr);
    }
  }
}

std::string BundledOptimizer::moment_names() const { return join(names_of(moments_)); }

StateDict BundledOptimizer::save() const {
  StateDict state;
  state.set("moments", moment_names());
  if (groups_.size() > 1 && !groups_by_whole_names_) state.set("grouped_by", "patterns");
  for (size_t group = 0; group < groups_.size(); ++group) state.set(c10::str("lr/", group), groups_[group].lr);
  for (const Slot& slot : slots_) {
    state.set("step/" + slot.name, slot.count.defined() ? slot.count : at::zeros({}, at::kLong));
    for (size_t i = 0; i < slot.moments.size(); ++i)
      state.set(c10::str(moments_[i].name, '/', slot.name), slot.moments[i]);
  }
  return state;
}

void BundledOptimizer::load(const StateDict& state) {
  const c10::InferenceMode ordinary_tensors(false);
  const at::NoGradGuard no_grad;
  if (state.text("moments") != moment_names())
    throw InputError("it keeps [", moment_names(), "], but was saved by another optimizer, with [",
                     state.text("moments"), ']');
  std::vector<double> rates(groups_.size());
  for (size_t group = 0; group < rates.size(); ++group) {
    rates[group] = state.number(c10::str("lr/", group));
    require_not_negative("the saved lr", rates[group]);
  }
  place();
  // In place, because a recording holds these addresses.
  NamedTensors targets;
  std::vector<Slot*> never_stepped;
  for (Slot& slot : slots_) {
    targets.add("step/" + slot.name, slot.count);
    if (moments_.empty() || !state.contains(c10::str(moments_[0].name, '/', slot.name))) {
      never_stepped.push_back(&slot);
      continue;
    }
    lay_out_moments(slot);
    for (size_t i = 0; i < moments_.size(); ++i)
      targets.add(c10::str(moments_[i].name, '/', slot.name), slot.moments[i]);
  }
  targets.copy_from(state.tensors());
  for (const Slot* slot : never_stepped) {
    for (size_t i = 0; i < slot->moments.size(); ++i) slot->moments[i].fill_(moments_[i].initial);
  }
  if (!state.contains("grouped_by")) group_by_whole_names();
  for (size_t group = 0; group < rates.size(); ++group) set_group_lr(group, rates[group]);
}

}  // namespace kindling::detail
