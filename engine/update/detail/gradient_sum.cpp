#include <kindling/engine/update/detail/gradient_sum.hpp>

#include <algorithm>
#include <cstring>
#include <numeric>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/zeros.h>
#include <c10/core/AutogradState.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/function_hook.h>
#include <torch/csrc/autograd/variable.h>

#include <kindling/engine/distributed/detail/interlude.hpp>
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

// A rank's entry in the census begins with these numbers. Pairs of a parameter's index and its gradient's form follow.
enum EntryField : uint8_t { entry_samples, entry_is_stale, entry_has_surplus, entry_forms };

// What a census means for the rest of the step has a letter for each parameter, and then a letter for each flag.
constexpr char unused = 'u';
constexpr char in_bucket = 'b';
constexpr char in_rows = 'r';
constexpr char must_resend = 'R';
constexpr char with_terms = 'T';

}  // namespace

class GradientSum::Hook final : public torch::autograd::PostAccumulateGradHook {
 public:
  explicit Hook(std::function<void()> call) : call_(std::move(call)) {}
  void operator()(const at::Tensor& /*parameter*/) override { call_(); }

 private:
  std::function<void()> call_;
};

GradientSum::GradientSum(const NamedTensors& parameters) : layout_(parameters.size(), '0') {
  for (const auto& each : parameters) slots_.push_back({each.tensor});
}

void GradientSum::set_layout(const std::string& layout) {
  if (layout.size() != slots_.size() || layout == layout_) return;
  layout_ = layout;
  ++version_;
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

void GradientSum::send(ProcessGroup& group, size_t first, size_t end) {
  for (size_t index = first; index < end; ++index) buckets_[index].wait = group.begin_sum(buckets_[index].values);
}

// In order, since the ranks' collectives must match. The last one goes with the census, which spares a replay a pause.
void GradientSum::send_filled(ProcessGroup& group) {
  if (buckets_.back().unfilled == 0) return;
  const size_t first = sent_;
  while (buckets_[sent_].unfilled == 0) ++sent_;
  if (sent_ == first) return;
  run_interlude([this, &group, first, end = sent_] {
    send(group, first, end);
    return std::string();
  });
}

// Returns the first bucket that is still to be sent.
size_t GradientSum::fill_rest(ProcessGroup& group, int64_t weight) {
  if (!is_open_) begin_round();
  for (const Bucket& bucket : buckets_) {
    for (const size_t index : bucket.members) {
      if (!slots_[index].is_filled) fill(index, weight);
    }
    send_filled(group);
  }
  is_open_ = false;
  return sent_;
}

void GradientSum::receive() {
  for (Bucket& bucket : buckets_) {
    std::exchange(bucket.wait, nullptr)();
    bucket.values.div_(std::max<int64_t>(census_.samples, 1));
  }
}

void GradientSum::overlap(ProcessGroup& group, int64_t weight, c10::function_ref<void()> backward) {
  namespace autograd = torch::autograd::impl;
  begin_round();
  std::vector<at::Tensor> hooked;
  // The hooks must run on this thread, which is the one that may be recording.
  c10::AutogradState& state = c10::AutogradState::get_tls_state();
  const auto unhook = c10::make_scope_exit([&, had_threads = state.get_multithreading_enabled()] {
    state.set_multithreading_enabled(had_threads);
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
  state.set_multithreading_enabled(false);
  backward();
}

int64_t GradientSum::foretold(size_t index) const { return layout_[index] == '1' ? dense_gradient : no_gradient; }

// Only what the layout does not foretell is listed, so that the message is short.
std::vector<int64_t> GradientSum::own_entry(const WindowSize& size) const {
  std::vector<int64_t> own{size.samples, is_stale_ ? 1 : 0, size.surplus.defined() ? 1 : 0};
  for (size_t index = 0; index < slots_.size(); ++index) {
    const at::Tensor& gradient = slots_[index].parameter.grad();
    const int64_t form = !gradient.defined() ? no_gradient : (gradient.is_sparse() ? gradient._nnz() : dense_gradient);
    if (form != foretold(index)) own.insert(own.end(), {static_cast<int64_t>(index), form});
  }
  return own;
}

void GradientSum::take_census(ProcessGroup& group, const std::vector<int64_t>& own) {
  census_ = {};
  for (size_t index = 0; index < slots_.size(); ++index) census_.gradients.emplace_back(group.size(), foretold(index));
  int rank = 0;
  for (const std::string& bytes :
       group.gather("average gradients", {reinterpret_cast<const char*>(own.data()), own.size() * sizeof(int64_t)})) {
    std::vector<int64_t> theirs(bytes.size() / sizeof(int64_t));
    std::memcpy(theirs.data(), bytes.data(), bytes.size());
    census_.samples += theirs[entry_samples];
    census_.is_stale |= theirs[entry_is_stale] != 0;
    census_.has_surplus |= theirs[entry_has_surplus] != 0;
    for (size_t i = entry_forms; i < theirs.size(); i += 2) census_.gradients.at(theirs[i])[rank] = theirs[i + 1];
    ++rank;
  }
}

// The samples are not in the answer, so that one recording serves whatever the other ranks' shares are.
std::string GradientSum::exchange(const Engine& engine, size_t first_unsent, const std::vector<int64_t>& own) {
  ProcessGroup& group = engine.group();
  const Observers& observers = parts_of(engine).observers;
  observed(observers, engine, {Activity::Kind::communication}, [&] { send(group, first_unsent, buckets_.size()); });
  observed(observers, engine, {Activity::Kind::waiting}, [&] { take_census(group, own); });
  observed(observers, engine, {Activity::Kind::communication}, [&] {
    receive();
    if (!census_.has_surplus) return;
    if (own[entry_has_surplus] == 0) totals_.terms.fill_(own[entry_samples]);
    totals_.samples.fill_(census_.samples);
    group.sum({totals_.terms});
  });
  std::string answer;
  bool is_complete = !census_.is_stale;
  for (size_t index = 0; index < slots_.size(); ++index) {
    const std::vector<int64_t>& forms = census_.gradients[index];
    const bool is_dense = std::ranges::count(forms, dense_gradient) > 0;
    const bool has_place = layout_[index] == '1';
    if (is_dense && !has_place) is_complete = false;
    answer +=
        std::ranges::count(forms, no_gradient) == group.size() ? unused : (is_dense || has_place ? in_bucket : in_rows);
  }
  if (!is_complete) answer += must_resend;
  if (census_.has_surplus) answer += with_terms;
  return answer;
}

// The rows of all ranks are put one after the other. The optimizer sums those of one id.
void GradientSum::sum_rows(ProcessGroup& group, size_t index, int64_t weight) const {
  const at::Tensor& parameter = slots_[index].parameter;
  const std::vector<int64_t>& rows = census_.gradients[index];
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
        .mul_(static_cast<double>(weight) / static_cast<double>(census_.samples));
  }
  if (shape[0] > 0) group.sum({ids, values});
  parameter.mutable_grad() = sparse_rows(ids, values, parameter);
}

WindowTotals GradientSum::finish(const Engine& engine, int64_t weight, const WindowSize& size) {
  ProcessGroup& group = engine.group();
  const at::NoGradGuard no_grad;
  if (const at::Tensor& like = slots_.front().parameter;
      !totals_.terms.defined() || totals_.terms.device() != like.device())
    totals_ = {like.new_zeros({}, at::kLong), like.new_zeros({}, at::kLong)};
  if (size.surplus.defined()) totals_.terms.copy_(size.surplus).add_(size.samples);
  const size_t first_unsent = fill_rest(group, weight);
  const std::string answer = run_interlude(
      [this, &engine, first_unsent, own = own_entry(size)] { return exchange(engine, first_unsent, own); });
  // In the first window, and whenever a further parameter turns up, the buckets are made and sent anew.
  if (answer.find(must_resend) != std::string::npos) {
    std::string wanted = layout_;
    for (size_t index = 0; index < slots_.size(); ++index) {
      if (answer[index] == in_bucket) wanted[index] = '1';
    }
    set_layout(wanted);
    run_interlude([this, &group, first = fill_rest(group, weight)] {
      send(group, first, buckets_.size());
      receive();
      return std::string();
    });
  }
  for (size_t index = 0; index < slots_.size(); ++index) {
    const Slot& slot = slots_[index];
    if (answer[index] == in_bucket) slot.parameter.mutable_grad() = slot.place.to(slot.parameter.scalar_type());
    if (answer[index] != in_rows) continue;
    observed(parts_of(engine).observers, engine, {Activity::Kind::communication},
             [&] { sum_rows(group, index, weight); });
  }
  return answer.find(with_terms) != std::string::npos ? totals_ : WindowTotals();
}

}  // namespace kindling::detail
