// How an Update takes part in a step that is replayed.
#include <algorithm>

#include <kindling/engine/data/random.hpp>
#include <kindling/engine/update/detail/gradient_sum.hpp>
#include <kindling/engine/update/update.hpp>

namespace kindling {

std::optional<std::string> Update::replay_obstacle() const {
  const auto has_sparse_gradient = [](const NamedTensor& each) {
    return each.tensor.grad().defined() && each.tensor.grad().is_sparse();
  };
  if (std::ranges::any_of(optimizer_->parameters(), has_sparse_gradient)) {
    if (options_.accumulate > 1) return "it accumulates sparse gradients, which grow from batch to batch";
    if (has_other_ranks())
      return "it joins the ranks' sparse gradients, whose sizes vary with the other ranks' batches";
  }
  return detail::replay_obstacle_of(*optimizer_);
}

// A window has three phases: its first batch, its last, and all that lie between.
uint64_t Update::begin_phase() {
  if (std::exchange(batches_in_phase_, 0) > 1 && !fixed_sums_.empty()) takes_several_batches_per_step_ = true;
  if (options_.accumulate > 1) fixed_sums_.resize(optimizer_->parameters().size());
  if (pending_ == 0) {
    // A replay can only add to the counters, so it finds them at zero where the step's code would reset them.
    samples_ = expected_samples_ = 0;
    has_surplus_ = false;
    return 0;
  }
  move_gradients_to_fixed_sums();  // They may have been loaded.
  uint64_t phase = detail::mix(expected_samples_, has_surplus_ ? 1 : 0);
  for (const auto& each : optimizer_->parameters()) phase = detail::mix(phase, each.tensor.grad().defined() ? 1 : 0);
  const bool may_end_window = pending_ + 1 == options_.accumulate || takes_several_batches_per_step_;
  return may_end_window ? detail::mix(detail::mix(phase, pending_), samples_) : phase;
}

int64_t Update::replay_version() const { return sum_ ? sum_->version() : 0; }

std::optional<Update::Counters> Update::replay_counters() const {
  return Counters{count_, pending_, samples_, expected_samples_, has_surplus_ ? 1 : 0};
}

void Update::note_replay(const Counters& increase, c10::Device /*device*/) {
  count_ += increase[0];
  pending_ += increase[1];
  samples_ += increase[2];
  expected_samples_ += increase[3];
  if (increase[4] != 0) has_surplus_ = increase[4] > 0;
}

void Update::move_gradients_to_fixed_sums() {
  if (fixed_sums_.empty()) return;
  auto next_sum = fixed_sums_.begin();
  for (const auto& parameter : optimizer_->parameters()) {
    at::Tensor& sum = *next_sum++;
    at::Tensor& gradient = parameter.tensor.mutable_grad();
    if (!gradient.defined() || gradient.is_sparse() || gradient.is_same(sum)) continue;
    const bool fits = sum.defined() && sum.sizes() == gradient.sizes() && sum.strides() == gradient.strides() &&
                      sum.device() == gradient.device() && sum.dtype() == gradient.dtype();
    sum = fits ? sum.copy_(gradient) : gradient.clone();
    gradient = sum;
  }
}

}  // namespace kindling
