#include <kindling/engine/step/detail/replay_runner.hpp>

#include <algorithm>

#include <kindling/engine/device/detail/backend.hpp>
#include <kindling/engine/replay/detail/fixed.hpp>
#include <kindling/engine/replay/detail/recording.hpp>
#include <kindling/engine/update/update.hpp>

namespace kindling::detail {
namespace {

// A step of a warm-up is slower than an eager one.
constexpr int max_wasted_warm_ups = 8;

std::string not_replayed(const std::string& reason) { return "the step cannot be replayed: " + reason; }

// A step that is given no data is where its weights are.
std::optional<at::Device> device_of_step(const Engine& engine, const Batch& batch) {
  if (batch.has_samples() || batch.payload.has_value()) return StaticBatch::device_of(batch);
  for (const Update* update : parts_of(engine).updates.members()) {
    const NamedTensors& parameters = update->optimizer().parameters();
    if (!parameters.empty()) return parameters.begin()->tensor.device();
  }
  return std::nullopt;
}

Output with_own_memory(const Output& output) {
  Output copy = output;
  for (const Field& field : output) {
    if (!field.number && field.tensor.defined()) copy.set({field.name, field.tensor.clone()});
  }
  if (output.count().defined()) copy.set_count(output.count().clone());
  return copy;
}

}  // namespace

ReplayRunner::ReplayRunner(Engine& engine, std::shared_ptr<StepRunner> inner, ReplayOptions options, std::string reason)
    : engine_(engine),
      inner_(std::move(inner)),
      options_(std::move(options)),
      reason_(std::move(reason)),
      report_{StepPath::eager, reason_} {}

ReplayRunner::~ReplayRunner() = default;

std::optional<std::string> ReplayRunner::obstacle(const Engine& engine, at::Device device,
                                                  const ReplayOptions& options) {
  if (device.is_cpu() && !options.on_cpu) return not_replayed("the device is cpu, and the option on_cpu is off");
  if (!device.is_cpu() && !backend()->has_graphs(device))
    return not_replayed(c10::str("the device is ", device, ", which has no graphs"));
  if (options.syncs_batch_norm && engine.group().size() > 1)
    return not_replayed("synchronized BatchNorm makes collective calls in each layer");
  for (const Replayable* part : parts_of(engine).replayables.members()) {
    if (const auto reason = part->replay_obstacle()) return not_replayed(*reason);
  }
  return std::nullopt;
}

std::optional<Output> ReplayRunner::run(const Batch& batch) {
  count_epochs();
  // The step only passes its turn, and may return plain numbers.
  if (batch.has_samples() && batch.size() == 0) return std::nullopt;
  Recording* recording = find_recording(batch);
  if (recording == nullptr) return std::nullopt;
  const auto step = [this](const Batch& given) { return inner_->run(given).value(); };
  std::optional<Output> output = recording->run(batch, step, epochs_);
  if (recording->fallback_reason()) parts_of(engine_).replay_refusal.own = *recording->fallback_reason();
  if (recording->has_replayed() && report_.path != StepPath::graph) report_ = {StepPath::graph, reason_};
  declined_in_a_row_ = output || recording->fallback_reason() ? 0 : declined_in_a_row_ + 1;
  if (declined_in_a_row_ > 0 && declined_in_a_row_ == engine_.iterations_per_epoch()) report_short_epochs();
  if (output && options_.is_unnoticed) return with_own_memory(*output);
  return output;
}

void ReplayRunner::count_epochs() {
  const std::pair place(engine_.epoch(), engine_.state().epoch_iteration);
  if (place.first != last_place_.first || place.second <= last_place_.second) ++epochs_;
  last_place_ = place;
}

Recording* ReplayRunner::find_recording(const Batch& batch) {
  for (const auto& recording : recordings_) {
    if (!recording->fallback_reason()) continue;
    give_up(not_replayed(*recording->fallback_reason()), /*should_warn=*/true);
    return nullptr;
  }
  if (const std::string refusal = std::exchange(parts_of(engine_).replay_refusal.of_other_rank, {}); !refusal.empty()) {
    give_up(not_replayed(refusal), /*should_warn=*/true);
    return nullptr;
  }
  // What has outdated one recording may concern them all, and they share their memory.
  if (std::ranges::any_of(recordings_, &Recording::is_outdated)) recordings_.clear();

  uint64_t phase = 0;
  for (Replayable* part : parts_of(engine_).replayables.members()) phase = mix(phase, part->begin_phase());
  const auto found = std::ranges::find_if(recordings_, [&](const auto& each) { return each->fits(batch, phase); });
  if (found == recordings_.end()) return begin_recording(batch, phase);
  if ((*found)->is_valid()) return found->get();
  wasted_warm_ups_ = std::ranges::any_of(recordings_, &Recording::has_replayed) ? 0 : wasted_warm_ups_ + 1;
  if (wasted_warm_ups_ == max_wasted_warm_ups) {
    give_up(not_replayed("its layers or its weights are altered every few steps"), /*should_warn=*/true);
    return nullptr;
  }
  recordings_.clear();
  return begin_recording(batch, phase);
}

Recording* ReplayRunner::begin_recording(const Batch& batch, uint64_t phase) {
  const auto device = device_of_step(engine_, batch);
  const auto message =
      device ? obstacle(engine_, *device, options_) : not_replayed("its batch is not just tensors on one device");
  if (message) {
    give_up(*message, /*should_warn=*/options_.on_cpu || (device && !device->is_cpu()));
    return nullptr;
  }
  // Code of the user's is replayed only when that is asked for.
  if (options_.is_fixed && !options_.is_required && options_.model && !is_fixed(*options_.model)) {
    give_up(not_replayed("the model has been given a gradient hook, or a layer of the user's"), /*should_warn=*/false);
    return nullptr;
  }
  // A recording that went unused for a whole epoch may hold data that has since been replaced.
  const auto is_disused = [&](const auto& each) { return each->epoch() < epochs_ - 1 || each->device() != device; };
  if (std::ranges::any_of(recordings_, is_disused)) recordings_.clear();
  if (recordings_.size() == max_recordings) return nullptr;
  if (options_.wraps_step) parts_of(engine_).is_step_recorded = true;
  const Recording* sibling = recordings_.empty() ? nullptr : recordings_.front().get();
  recordings_.push_back(std::make_unique<Recording>(engine_, options_, batch, device.value(), phase, sibling));
  return recordings_.back().get();
}

void ReplayRunner::give_up(const std::string& message, bool should_warn) {
  if (options_.is_required) throw InputError(message);
  if (should_warn && !options_.is_unnoticed) warn(message);
  report_ = {StepPath::eager, reason_.empty() ? message : reason_};
  has_given_up_ = true;
  recordings_.clear();
}

void ReplayRunner::report_short_epochs() {
  const std::string message =
      "the step is not replayed, because its code runs once in each epoch for each kind of batch, and no kind comes "
      "twice in an epoch; the limit epoch_length makes epochs longer";
  if (report_.reason != message && !options_.is_unnoticed) warn(message);
  report_ = {StepPath::eager, message};
}

}  // namespace kindling::detail
