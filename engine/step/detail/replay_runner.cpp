#include <kindling/engine/step/detail/replay_runner.hpp>

#include <kindling/engine/step/detail/recording.hpp>

namespace kindling::detail {
namespace {

// After this many batches in a row of another shape, the data has changed for good.
constexpr int max_shape_mismatches = 8;

std::string not_captured(const std::string& reason) { return "the step cannot be captured as a graph: " + reason; }

}  // namespace

ReplayRunner::ReplayRunner(Engine& engine, std::shared_ptr<StepRunner> inner, bool is_required)
    : engine_(engine), inner_(std::move(inner)), is_required_(is_required) {}

ReplayRunner::~ReplayRunner() = default;

std::optional<std::string> ReplayRunner::obstacle(const Engine& engine, at::Device device) {
  if (!backend()->has_graphs(device))
    return not_captured(c10::str("the device is ", device, ", and graphs need a GPU"));
  if (engine.group().size() > 1) return not_captured("steps on several ranks are not captured");
  for (const Replayable* part : parts_of(engine).replayables.members()) {
    if (const auto reason = part->replay_obstacle()) return not_captured(*reason);
  }
  return std::nullopt;
}

void ReplayRunner::give_up(const std::string& message, bool should_warn) {
  if (is_required_) throw InputError(message);
  if (should_warn) warn(message);
  report_ = {StepPath::eager, message};
  recording_.reset();
}

void ReplayRunner::begin_recording(const Batch& batch) {
  const auto device = StaticBatch::device_of(batch);
  if (!device) return give_up(not_captured("its batch is not just tensors on one device"), /*should_warn=*/false);
  if (const auto message = obstacle(engine_, *device)) return give_up(*message, /*should_warn=*/!device->is_cpu());
  recording_ = std::make_unique<Recording>(engine_, batch, *device);
  shape_mismatches_ = 0;
}

std::optional<Output> ReplayRunner::run(const Batch& batch) {
  if (recording_) {
    shape_mismatches_ = recording_->fits(batch) ? 0 : shape_mismatches_ + 1;
    if (const auto reason = recording_->fallback_reason()) {
      give_up(not_captured(*reason), /*should_warn=*/true);
    } else if (!recording_->is_valid() || shape_mismatches_ > max_shape_mismatches ||
               batch.size() > recording_->batch_size()) {
      recording_.reset();
    }
  }
  if (!recording_ && is_valid()) begin_recording(batch);
  if (!recording_ || shape_mismatches_ > 0) return std::nullopt;
  std::optional<Output> output = recording_->run(batch, *inner_);
  if (recording_->is_replaying()) report_.path = StepPath::graph;
  return output;
}

}  // namespace kindling::detail
