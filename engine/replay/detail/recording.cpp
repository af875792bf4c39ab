#include <kindling/engine/replay/detail/recording.hpp>

#include <algorithm>

#include <kindling/engine/replay/detail/fixed.hpp>
#include <kindling/engine/update/update.hpp>

namespace kindling::detail {
namespace {

// For a step that leaves out one of its Updates. It may be due every few steps, as a GAN's generator often is.
constexpr int long_warm_up_steps = 12;

std::unique_ptr<ReplayBackend> backend_for(at::Device device) {
  return device.is_cpu() ? make_cpu_backend() : make_gpu_backend(device);
}

Replayable::Counters counters_minus(Replayable::Counters a, const Replayable::Counters& b) {
  std::ranges::transform(a, b, a.begin(), std::minus());
  return a;
}

// One Update's backward pass may add to the gradients that another has left from the last step. They are never used,
// but would look like a tensor that changes from step to step.
void drop_stale_gradients(const std::vector<Update*>& updates) {
  if (updates.size() < 2 || std::ranges::any_of(updates, [](const Update* each) { return each->pending() > 0; }))
    return;
  for (const Update* update : updates) update->optimizer().zero_grad();
}

}  // namespace

Recording::Recording(Engine& engine, const ReplayOptions& options, const Batch& batch, at::Device device,
                     uint64_t phase, const Recording* sibling)
    : parts_(parts_of(engine)),
      device_(device),
      phase_(phase),
      checks_each_epoch_(!options.is_fixed || StaticBatch::includes_transform(batch)),
      batch_(batch),
      assumptions_(assumptions_of_step(engine, options.model)),
      weights_(weights_of_step(engine, options.model)),
      backend_(sibling != nullptr ? sibling->backend_->make_sibling() : backend_for(device)) {
  // On the CPU a metric adds to its accumulators directly, which is faster than any replay of operators.
  if (device.is_cpu()) return;
  for (size_t index = 0; index < parts_.values.metrics.size(); ++index) {
    const Metric& metric = *parts_.values.metrics[index].metric;
    // Nobody has vouched for the user's code beside a fixed step, so it runs after each replay.
    if (options.is_fixed && !is_fixed(metric)) continue;
    if (!static_cast<const Replayable&>(metric).replay_obstacle()) replayed_metrics_.push_back(index);
  }
}

std::optional<Output> Recording::run(const Batch& batch, const Step& step, int64_t epoch) {
  const bool is_new_epoch = std::exchange(epoch_, epoch) != epoch;
  const bool came_only_once = is_new_epoch && std::exchange(batches_in_epoch_, 0) == 1;
  ++batches_in_epoch_;
  if (came_only_once && checks_each_epoch_) {
    backend_->release_memory();
    return std::nullopt;
  }

  batch_.assign(batch);
  Output output;
  if (traced_steps_ < warm_up_steps_ || (checks_each_epoch_ && traced_epoch_ != epoch)) {
    output = trace(step);
  } else {
    if (!has_replayed_ && backend_->records_apart()) record(step);
    if (fallback_reason_) return std::nullopt;
    replay();
    output = output_;
  }
  for (const size_t index : replayed_metrics_) parts_.values.metrics[index].updated_by_step = true;
  return output;
}

Recording::Counts Recording::current_counts() const {
  Counts counts;
  for (Replayable* part : parts_.replayables.members()) {
    if (const auto counters = part->replay_counters()) counts.emplace_back(part, *counters);
  }
  return counts;
}

std::pair<Output, Recording::Counts> Recording::run_code(const Step& step) {
  Counts increases = current_counts();
  drop_stale_gradients(parts_.updates.members());
  const Batch batch = batch_.view();
  Output output = step(batch);
  output.detach();
  if (!output.has_size() && batch.has_samples()) output.set_size(batch.size());
  for (const size_t index : replayed_metrics_) parts_.values.metrics[index].metric->update(output, batch);
  for (auto& [part, increase] : increases) increase = counters_minus(part->replay_counters().value(), increase);
  return {std::move(output), std::move(increases)};
}

Output Recording::trace(const Step& step) {
  const bool replaces_recording = !backend_->records_apart();
  if (replaces_recording) {
    output_ = {};
    gradients_.clear();
  }
  backend_->release_memory();
  is_outdated_ = true;  // It stays so if the step throws.
  Output output;
  Counts increases;
  OpTrace trace = backend_->trace([&] { std::tie(output, increases) = run_code(step); });
  is_outdated_ = false;

  const auto is_idle = [](const auto& each) { return each.second == Replayable::Counters(); };
  if (!has_replayed_ && std::ranges::any_of(increases, is_idle)) warm_up_steps_ = long_warm_up_steps;
  if (traced_steps_ > 0) judge(trace, output);
  trace_ = std::move(trace);
  traced_epoch_ = epoch_;
  traced_steps_ = std::min(traced_steps_ + 1, warm_up_steps_);
  if (replaces_recording) keep(output, std::move(increases));
  return output;
}

void Recording::judge(const OpTrace& trace, const Output& output) {
  std::optional<std::string> obstacle = trace.obstacle;
  if (output.payload.has_value() ||
      std::ranges::any_of(output, [](const Field& each) { return each.number.has_value(); }))
    obstacle = obstacle.value_or("it returns a plain number or a payload, which a replay could not renew");
  for (const Replayable* part : parts_.replayables.members()) {
    if (!obstacle) obstacle = part->replay_obstacle();
  }
  const auto difference = traced_steps_ > 1 ? trace_.difference(trace) : std::nullopt;
  // A step may change between epochs. A new warm-up then shows whether it can still be replayed.
  if (traced_epoch_ != epoch_ && (has_replayed_ || !obstacle)) {
    is_outdated_ = obstacle || difference;
  } else {
    fallback_reason_ = obstacle ? obstacle : difference;
  }
}

void Recording::record(const Step& step) {
  const Counts before = current_counts();
  std::vector<at::Tensor> sums(weights_.size());
  std::ranges::transform(weights_, sums.begin(), &at::Tensor::grad);
  try {
    backend_->record([&] {
      auto [output, increases] = run_code(step);
      keep(std::move(output), std::move(increases));
    });
  } catch (...) {
    fallback_reason_ = "the recording failed: " + describe(std::current_exception());
    for (size_t i = 0; i < sums.size(); ++i) weights_[i].mutable_grad() = sums[i];
  }
  // Nothing has run yet, so what the host counted meanwhile is taken back.
  for (const auto& [part, counters] : before)
    part->note_replay(counters_minus(counters, part->replay_counters().value()), device_);
}

void Recording::keep(Output output, Counts increases) {
  output_ = std::move(output);
  increases_ = std::move(increases);
  gradients_.clear();
  // An evaluator may run while its model's gradients are being accumulated.
  if (parts_.options.role == Role::evaluator) return;
  for (const at::Tensor& weight : weights_) gradients_.push_back(weight.requires_grad() ? weight.grad() : at::Tensor());
}

void Recording::replay() {
  backend_->replay();
  has_replayed_ = true;
  for (size_t i = 0; i < gradients_.size(); ++i) {
    if (weights_[i].requires_grad()) weights_[i].mutable_grad() = gradients_[i];
  }
  for (const auto& [part, increase] : increases_) part->note_replay(increase, device_);
  for (const size_t index : replayed_metrics_) {
    Replayable& metric = *parts_.values.metrics[index].metric;
    metric.note_replay({}, device_);
  }
}

}  // namespace kindling::detail
