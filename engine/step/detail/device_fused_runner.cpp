#include <kindling/engine/step/detail/device_fused_runner.hpp>

#include <kindling/engine/step/detail/first_batch_check.hpp>
#include <kindling/engine/step/detail/fused_runner.hpp>
#include <kindling/engine/step/detail/replay_runner.hpp>

namespace kindling::detail {

// The check falls into the first step of a recording's warm-up, which may wait and is compared with no other.
class DeviceFusedRunner::CheckedStep final : public StepRunner {
 public:
  CheckedStep(std::unique_ptr<ConditionalStep> step, const StepRequest& request)
      : conditional(*step),
        on_device(*cuda::device_step_in(*step)),
        fused_(std::move(step)),
        eager_(request.step),
        forward_(request.forward),
        must_take_first_(request.path == StepPath::fused) {}

  [[nodiscard]] std::optional<Output> run(const Batch& batch) override {
    if (!is_checked_ && conditional.applies()) check(batch);
    if (mismatch_) return eager_(batch);
    if (auto output = fused_.run(batch)) return output;
    if (must_take_first_ && !is_checked_) throw InputError(fused_.report().reason);
    return eager_(batch);
  }

  [[nodiscard]] const StepReport& report() const override { return mismatch_ ? *mismatch_ : fused_.report(); }

  const ConditionalStep& conditional;
  cuda::DeviceStep& on_device;

 private:
  void check(const Batch& batch) {
    const BatchCheck result = check_against_autograd(on_device, forward_, batch);
    is_checked_ = result.is_taken;
    if (result.mismatch.empty()) return;
    mismatch_ = {StepPath::eager, c10::str("the fused step is wrong on ", on_device.parameters().device(),
                                           ", and is not used: on the first batch, ", result.mismatch)};
    warn(mismatch_->reason);
  }

  FusedRunner fused_;
  std::function<Output(const Batch&)> eager_;
  std::function<Output(const Batch&)> forward_;
  bool must_take_first_;
  bool is_checked_ = false;
  std::optional<StepReport> mismatch_;
};

DeviceFusedRunner::DeviceFusedRunner(Engine& engine, StepChoice choice, const StepRequest& request)
    : checked_(std::make_shared<CheckedStep>(std::move(choice.fused), request)) {
  if (!choice.is_wrapped && !ReplayRunner::obstacle(engine, checked_->on_device.parameters().device(), choice.replay))
    replay_ = std::make_unique<ReplayRunner>(engine, checked_, choice.replay, std::string());
}

std::optional<Output> DeviceFusedRunner::run(const Batch& batch) {
  checked_->on_device.throw_if_faulty();
  std::optional<Output> output = replay_ && replay_->is_valid() ? replay_->run(batch) : std::nullopt;
  return output ? output : checked_->run(batch);
}

const StepReport& DeviceFusedRunner::report() const {
  const StepReport& own = checked_->report();
  return own.path != StepPath::fused && replay_ && replay_->report().path == StepPath::graph ? replay_->report() : own;
}

bool DeviceFusedRunner::still_applies() const {
  return checked_->conditional.applies() && checked_->on_device.parameters().are_plain();
}

void DeviceFusedRunner::wait_for_faults() const {
  checked_->on_device.wait();
  checked_->on_device.throw_if_faulty();
}

}  // namespace kindling::detail
