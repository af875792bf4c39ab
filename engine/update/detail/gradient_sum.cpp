#include <kindling/engine/update/detail/gradient_sum.hpp>

#include <algorithm>
#include <cstring>
#include <numeric>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/zeros.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/function_hook.h>
#include <torch/csrc/autograd/variable.h>

#include <kindling/engine/engine.hpp>
#include <kindling/engine/optim/detail/sparse.hpp>

namespace kindling::detail {
namespace {

// The first is small, so that something is under way early in the backward pass.
constexpr int64_t first_bucket_elements = 1 << 18;
constexpr int64_t bucket_elements = 6 << 20;

// What a rank says of a gradient, unless that is sparse: then it gives its number of rows.
constexpr int64_t no_gradient = -1;
constexpr int64_t dense_gradient = -2;

}  // namespace

class GradientSum::Hook final : public torch::autograd::PostAccumulateGradHook {
 public:
  explicit Hook(std::function<void()> call) : call_(std::move(call)) {}
  void operator()(const at::Tensor& /*parameter*/) override { call_(); }

 private:
  std::function<void()> call_;
};

struct GradientSum::Census {
  int64_t samples = 0;
  bool is_stale = false;
  bool has_surplus = false;
  /// By parameter and rank.
  std::vector<std::vector<int64_t>> gradients;
};

GradientSum::GradientSum(const NamedTensors& parameters) : layout_(parameters.size(), '0') {
  for (const auto& each : parameters) slots_.push_back({each.tensor});
}

void GradientSum::set_layout(const std::string& layout) {
  if (layout.size() != slots_.size() || layout == layout_) return;
  layout_ = layout;
  buckets_.clear();
  is_open_ = false;
}

// Backward goes from the last parameter to the first, and so do the buckets.
void GradientSum::make_buckets() {
  for (Slot& slot : slots_) slot.place.reset();
  for (size_t end = slots_.size(); end > 0;) {
    const int64_t room = buckets_.empty() ? first_bucket_elements : bucket_elements;
    Bucket bucket;
    int64_t elements = 0;
    at::ScalarType dtype = at::kFloat;
    for (; end > 0 && elements < room; --end) {
      if (layout_[end - 1] != '1') continue;
      bucket.members.push_back(end - 1);
      elements += slots_[end - 1].parameter.numel();
      dtype = c10::promoteTypes(dtype, slots_[end - 1].parameter.scalar_type());
    }
    if (bucket.members.empty()) break;
    bucket.values = at::zeros({elements}, slots_[bucket.members.front()].parameter.options().dtype(dtype));
    int64_t offset = 0;
    for (const size_t index : bucket.members) {
      Slot& slot = slots_[index];
      const at::Tensor part =
          bucket.values.narrow(0, std::exchange(offset, offset + slot.parameter.numel()), slot.parameter.numel());
      // A fused optimizer needs the gradient to have its parameter's strides.
      slot.place = slot.parameter.is_non_overlapping_and_dense()
                       ? part.as_strided(slot.parameter.sizes(), slot.parameter.strides())
                       : part.view(slot.parameter.sizes());
      slot.bucket = buckets_.size();
    }
    buckets_.push_back(std::move(bucket));
  }
}

void GradientSum::begin_round() {
  if (buckets_.empty()) make_buckets();
  for (Slot& slot : slots_) slot.is_filled = false;
  for (Bucket& bucket : buckets_) bucket.unfilled = bucket.members.size();
  sent_ = 0;
  is_open_ = true;
  is_stale_ = false;
}

void GradientSum::fill(size_t index, int64_t weight) {
  Slot& slot = slots_[index];
  if (std::exchange(slot.is_filled, true)) {
    is_stale_ = true;
    return;
  }
  const at::NoGradGuard no_grad;
  const at::Tensor& gradient = slot.parameter.grad();
  if (!gradient.defined()) {
    slot.place.zero_();
  } else if (gradient.is_sparse()) {
    slot.place.zero_().index_add_(0, gradient._indices()[0], gradient._values().to(slot.place.scalar_type()), weight);
  } else {
    at::mul_out(slot.place, gradient.to(slot.place.scalar_type()), weight);
  }
  --buckets_[slot.bucket].unfilled;
}

// In order, since the ranks' collectives must match.
void GradientSum::send_filled(ProcessGroup& group) {
  for (; sent_ < buckets_.size() && buckets_[sent_].unfilled == 0; ++sent_)
    buckets_[sent_].wait = group.begin_sum(buckets_[sent_].values);
}

void GradientSum::send_all(ProcessGroup& group, int64_t weight) {
  if (!is_open_) begin_round();
  for (const Bucket& bucket : buckets_) {
    for (const size_t index : bucket.members) {
      if (!slots_[index].is_filled) fill(index, weight);
    }
    send_filled(group);
  }
  is_open_ = false;
}

void GradientSum::overlap(ProcessGroup& group, int64_t weight, c10::function_ref<void()> backward) {
  namespace autograd = torch::autograd::impl;
  begin_round();
  std::vector<at::Tensor> hooked;
  const auto unhook = c10::make_scope_exit([&] {
    for (const at::Tensor& parameter : hooked) autograd::set_post_acc_grad_hooks(parameter, nullptr);
  });
  for (size_t index = 0; index < slots_.size(); ++index) {
    const at::Tensor& parameter = slots_[index].parameter;
    // Earlier sparse rows join the gradient only after the backward pass. A user's hook stays where it is.
    const bool has_rows = parameter.grad().defined() && parameter.grad().is_sparse();
    if (!slots_[index].place.defined() || !parameter.requires_grad() || has_rows ||
        autograd::post_acc_grad_hooks(parameter))
      continue;
    autograd::set_post_acc_grad_hooks(hooked.emplace_back(parameter),
                                      std::make_unique<Hook>([this, &group, index, weight] {
                                        fill(index, weight);
                                        send_filled(group);
                                      }));
  }
  backward();
}

GradientSum::Census GradientSum::take_census(ProcessGroup& group, const WindowSize& size) const {
  // Only what the layout does not foretell is listed, so that the message is short.
  const auto foretold = [&](size_t index) { return layout_[index] == '1' ? dense_gradient : no_gradient; };
  std::vector<int64_t> own{size.samples, is_stale_ ? 1 : 0, size.surplus.defined() ? 1 : 0};
  for (size_t index = 0; index < slots_.size(); ++index) {
    const at::Tensor& gradient = slots_[index].parameter.grad();
    const int64_t form = !gradient.defined() ? no_gradient : (gradient.is_sparse() ? gradient._nnz() : dense_gradient);
    if (form != foretold(index)) own.insert(own.end(), {static_cast<int64_t>(index), form});
  }
  Census census;
  for (size_t index = 0; index < slots_.size(); ++index) census.gradients.emplace_back(group.size(), foretold(index));
  int rank = 0;
  for (const std::string& bytes :
       group.gather("average gradients", {reinterpret_cast<const char*>(own.data()), own.size() * sizeof(int64_t)})) {
    std::vector<int64_t> theirs(bytes.size() / sizeof(int64_t));
    std::memcpy(theirs.data(), bytes.data(), bytes.size());
    census.samples += theirs[0];
    census.is_stale |= theirs[1] != 0;
    census.has_surplus |= theirs[2] != 0;
    for (size_t i = 3; i < theirs.size(); i += 2) census.gradients.at(theirs[i])[rank] = theirs[i + 1];
    ++rank;
  }
  return census;
}

// The rows of all ranks are put one after the other. The optimizer sums those of one id.
void GradientSum::sum_rows(ProcessGroup& group, size_t index, const Census& census, int64_t weight) const {
  const at::Tensor& parameter = slots_[index].parameter;
  const std::vector<int64_t>& rows = census.gradients[index];
  const auto rows_before = [&](int rank) {
    return std::accumulate(rows.begin(), rows.begin() + rank, int64_t{0},
                           [](int64_t sum, int64_t each) { return sum + std::max<int64_t>(each, 0); });
  };
  std::vector<int64_t> shape = parameter.sizes().vec();
  shape[0] = rows_before(group.size());
  const at::Tensor ids = parameter.new_zeros({shape[0]}, at::kLong);
  const at::Tensor values = parameter.new_zeros(shape);
  if (const at::Tensor& own = parameter.grad(); own.defined()) {
    ids.narrow(0, rows_before(group.rank()), own._nnz()).copy_(own._indices()[0]);
    values.narrow(0, rows_before(group.rank()), own._nnz())
        .copy_(own._values())
        .mul_(static_cast<double>(weight) / static_cast<double>(census.samples));
  }
  if (shape[0] > 0) group.sum({ids, values});
  parameter.mutable_grad() = sparse_rows(ids, values, parameter);
}

WindowSize GradientSum::finish(const Engine& engine, int64_t weight, const WindowSize& size) {
  ProcessGroup& group = engine.group();
  const at::NoGradGuard no_grad;
  const auto wait_for_buckets = [&] {
    for (Bucket& bucket : buckets_) std::exchange(bucket.wait, nullptr)();
  };
  const Observers& observers = parts_of(engine).observers;
  Census census;
  at::Tensor surplus;
  observed(observers, engine, {Activity::Kind::communication}, [&] { send_all(group, weight); });
  observed(observers, engine, {Activity::Kind::waiting}, [&] { census = take_census(group, size); });
  observed(observers, engine, {Activity::Kind::communication}, [&] {
    wait_for_buckets();
    // In the first window, and whenever a further parameter turns up, the buckets are made and sent anew.
    std::string wanted = layout_;
    for (size_t index = 0; index < slots_.size(); ++index) {
      if (std::ranges::count(census.gradients[index], dense_gradient) > 0) wanted[index] = '1';
    }
    if (wanted != layout_ || census.is_stale) {
      set_layout(wanted);
      send_all(group, weight);
      wait_for_buckets();
    }
    for (const Bucket& bucket : buckets_) bucket.values.div_(std::max<int64_t>(census.samples, 1));
    for (size_t index = 0; index < slots_.size(); ++index) {
      const Slot& slot = slots_[index];
      if (std::ranges::count(census.gradients[index], no_gradient) == group.size()) continue;
      if (layout_[index] == '1') {
        slot.parameter.mutable_grad() = slot.place.to(slot.parameter.scalar_type());
      } else {
        sum_rows(group, index, census, weight);
      }
    }
    if (!census.has_surplus) return;
    surplus = size.surplus.defined() ? size.surplus.clone() : slots_.front().parameter.new_zeros({}, at::kLong);
    group.sum({surplus});
  });
  return {census.samples, surplus};
}

}  // namespace kindling::detail
