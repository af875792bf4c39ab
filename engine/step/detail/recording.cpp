#include <kindling/engine/step/detail/recording.hpp>

#include <algorithm>
#include <mutex>

#include <c10/core/StreamGuard.h>
#include <c10/util/ScopeExit.h>

#include <kindling/engine/device/detail/streams.hpp>
#include <kindling/engine/device/sync_guard.hpp>
#include <kindling/engine/update/update.hpp>

namespace kindling::detail {

ReplayAssumptions::ReplayAssumptions(const Engine& engine) : modes_(engine.tracked_modules()) {
  const auto add = [&](const NamedTensors& parameters) {
    for (const auto& [name, tensor] : parameters)
      parameters_.push_back({tensor, tensor.const_data_ptr(), tensor.requires_grad()});
  };
  for (const Update* update : parts_of(engine).updates.members()) add(update->optimizer().parameters());
  for (const auto& module : engine.tracked_modules()) add(Model(nullptr, module).parameters());
}

bool ReplayAssumptions::hold() const {
  return modes_.unchanged() && std::ranges::all_of(parameters_, [](const Parameter& each) {
           return each.tensor.const_data_ptr() == each.address && each.tensor.requires_grad() == each.trains;
         });
}

void ReplayAssumptions::keep_gradients() {
  for (Parameter& each : parameters_) each.gradient = each.tensor.grad();
}

void ReplayAssumptions::restore_gradients() const {
  for (const Parameter& each : parameters_) each.tensor.mutable_grad() = each.gradient;
}

Recording::Recording(Engine& engine, const Batch& batch, at::Device device)
    : parts_(parts_of(engine)),
      device_(device),
      stream_(side_stream(device)),
      batch_(batch),
      assumptions_(engine),
      graph_(backend()->make_graph(device)),
      all_metrics_(parts_.values.metrics) {}

bool Recording::is_valid() const {
  constexpr auto metric = &MetricSet::Entry::metric;
  const auto is_signed_up = [this](const auto& counter) { return parts_.replayables.contains(counter.first); };
  return assumptions_.hold() && std::ranges::all_of(counters_, is_signed_up) &&
         std::ranges::equal(all_metrics_, parts_.values.metrics, {}, metric, metric);
}

std::optional<Output> Recording::run(const Batch& batch, StepRunner& step) {
  batch_.assign(batch);
  if (steps_ < warm_up_steps) {
    on_own_stream([&] { warm_up(step); });
  } else {
    if (steps_ == warm_up_steps) on_own_stream([&] { capture(step); });
    if (fallback_reason_) return std::nullopt;
    replay();
  }
  steps_ = std::min(steps_ + 1, warm_up_steps + 1);
  for (const size_t index : replayed_metrics_) parts_.values.metrics[index].updated_by_step = true;
  return output_;
}

void Recording::on_own_stream(const std::function<void()>& work) const {
  const c10::Stream main = current_stream(device_);
  mark(main).block(stream_);
  const auto rejoin = c10::make_scope_exit([&] { mark(stream_).block(main); });
  const c10::StreamGuard on_stream(stream_);
  work();
}

void Recording::step_and_update_metrics(StepRunner& step) {
  const Batch batch = batch_.view();  // NOLINT(performance-unnecessary-copy-initialization): it gathers anew.
  output_ = step.run(batch).value();
  output_.detach();
  if (!output_.has_size()) output_.set_size(batch.size());
  replayed_metrics_.clear();
  const auto& entries = parts_.values.metrics;
  for (size_t index = 0; index < entries.size(); ++index) {
    const Replayable& metric = *entries[index].metric;
    if (metric.replay_obstacle()) continue;  // The engine updates it after the step.
    entries[index].metric->update(output_, batch);
    replayed_metrics_.push_back(index);
  }
}

void Recording::warm_up(StepRunner& step) {
  SyncGuard guard({OnStall::count, device_});
  const OpTrace trace = OpTrace::of(device_, [&] { step_and_update_metrics(step); });
  if (steps_ == 0) return;
  if (const auto stalls = guard.take(); !stalls.empty()) {
    fallback_reason_ = stalls.front().op + " waits for the device";
  } else if (guard.counts().requested > 0) {
    fallback_reason_ = "it reads a value from the device";
  } else if (output_.payload.has_value() ||
             std::ranges::any_of(output_, [](const Field& field) { return field.number.has_value(); })) {
    fallback_reason_ = "it returns a plain number or a payload, which a replay could not renew";
  } else if (trace.elsewhere) {
    fallback_reason_ = trace.elsewhere;
  } else if (steps_ > 1) {
    fallback_reason_ = trace_.difference(trace);
  }
  trace_ = trace;
}

void Recording::capture(StepRunner& step) {
  output_ = {};
  for (Replayable* part : parts_.replayables.members()) counters_.emplace_back(part, part->replay_counter());
  try {
    const std::scoped_lock alone(capture_mutex());
    graph_->capture([&] { step_and_update_metrics(step); });
  } catch (...) {
    fallback_reason_ = "the capture failed: " + describe(std::current_exception());
  }
  // Nothing has run yet, so what the host counted meanwhile is taken back, and counted at each replay.
  for (auto& [part, per_step] : counters_) {
    per_step = part->replay_counter() - per_step;
    part->note_replay(-per_step, device_);
  }
  std::erase_if(counters_, [](const auto& counter) { return counter.second == 0; });
  if (!fallback_reason_) assumptions_.keep_gradients();
}

void Recording::replay() {
  graph_->replay();
  assumptions_.restore_gradients();
  for (const auto& [part, per_step] : counters_) part->note_replay(per_step, device_);
  for (const size_t index : replayed_metrics_) {
    Replayable& metric = *parts_.values.metrics[index].metric;
    metric.note_replay(0, device_);
  }
}

}  // namespace kindling::detail
