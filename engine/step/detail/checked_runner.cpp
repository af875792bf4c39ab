#include <kindling/engine/step/detail/checked_runner.hpp>

#include <kindling/engine/step/detail/replay_runner.hpp>

namespace kindling::detail {

// The check falls into the first step of a recording's warm-up, which may wait and is compared with no other.
class CheckedRunner::CheckedStep final : public StepRunner {
 public:
  CheckedStep(StepPath path, const StepRequest& request, std::shared_ptr<StepRunner> step, Check check)
      : step_(std::move(step)),
        check_(std::move(check)),
        eager_(request.step),
        complaint_(c10::str("the ", path == StepPath::fused ? "fused" : "compiled", " step is wrong on ",
                            request.device.value(), ", and is not used: on the first batch, ")),
        must_take_first_(request.path == StepPath::fused) {}

  [[nodiscard]] std::optional<Output> run(const Batch& batch) override {
    if (!is_checked_) check(batch);
    if (mismatch_) return eager_(batch);
    if (auto output = step_->run(batch)) return output;
    if (must_take_first_ && !is_checked_) throw InputError(step_->report().reason);
    return eager_(batch);
  }

  [[nodiscard]] const StepReport& report() const override { return mismatch_ ? *mismatch_ : step_->report(); }

 private:
  void check(const Batch& batch) {
    const BatchCheck result = check_(batch);
    is_checked_ = result.is_taken;
    if (result.mismatch.empty()) return;
    mismatch_ = {StepPath::eager, complaint_ + result.mismatch};
    warn(mismatch_->reason);
  }

  std::shared_ptr<StepRunner> step_;
  Check check_;
  std::function<Output(const Batch&)> eager_;
  std::string complaint_;
  bool must_take_first_;
  bool is_checked_ = false;
  std::optional<StepReport> mismatch_;
};

CheckedRunner::CheckedRunner(Engine& engine, const StepChoice& choice, const StepRequest& request,
                             std::shared_ptr<StepRunner> step, Check check)
    : checked_(std::make_shared<CheckedStep>(choice.report.path, request, std::move(step), std::move(check))) {
  // A replay on the CPU would not see generated kernels. Code of the user's may branch on the host.
  const at::Device device = request.device.value();
  const bool may_replay = choice.report.path == StepPath::fused || (request.is_fixed && !device.is_cpu());
  if (may_replay && !choice.is_wrapped && !ReplayRunner::obstacle(engine, device, choice.replay))
    replay_ = std::make_unique<ReplayRunner>(engine, checked_, choice.replay, std::string());
}

std::optional<Output> CheckedRunner::run(const Batch& batch) {
  std::optional<Output> output = replay_ && replay_->is_valid() ? replay_->run(batch) : std::nullopt;
  return output ? output : checked_->run(batch);
}

const StepReport& CheckedRunner::report() const {
  const StepReport& own = checked_->report();
  return own.path == StepPath::eager && replay_ && replay_->report().path == StepPath::graph ? replay_->report() : own;
}

}  // namespace kindling::detail
