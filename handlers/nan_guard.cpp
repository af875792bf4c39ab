#include <kindling/handlers/nan_guard.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

#include <kindling/engine/base/detail/require.hpp>
#include <kindling/engine/device/sync_guard.hpp>
#include <kindling/engine/update/update.hpp>

namespace kindling {

// As a metric, the flag is saved, read without waiting and replayed like any other. Its value is the number
// of steps since the first bad one, counting that.
class NanGuard::Flag final : public Metric {
 public:
  explicit Flag(std::string field) : Metric("NanGuard", {std::move(field)}) {}
  [[nodiscard]] Window window() const override { return Window::run; }

  void check(int64_t iteration, double bad_steps) const {
    if (bad_steps == 0) return;
    const int64_t first = iteration - static_cast<int64_t>(bad_steps) + 1;
    throw Diverged(first, c10::str("training diverged: \"", inputs().front(), "\" was NaN or infinite at iteration ",
                                   first, tolerated > 0 ? c10::str(" and the ", tolerated, " after it") : "",
                                   "; try a lower learning rate or clipping, and check the scale of the data"));
  }

  /// Bad steps in a row that are no failure.
  int64_t tolerated = 0;

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const override {
    const at::Tensor value = inputs[0].dim() == 0 ? inputs[0] : inputs[0].sum(at::kDouble);
    if (tolerated == 0) {
      state.add(poison_, value, 0);  // Zero times anything but a finite number is NaN, and stays so.
    } else {
      const at::Tensor& streak = state[streak_].add_(1).mul_(value.mul(0).ne(0));
      state[poison_].masked_fill_(streak.gt(tolerated), std::numeric_limits<double>::quiet_NaN());
    }
    if (state.device().is_cpu()) {
      *state[bad_steps_].data_ptr<int64_t>() += std::isnan(*state[poison_].const_data_ptr<double>()) ? 1 : 0;
    } else {
      state[bad_steps_].add_(state[poison_].isnan());
    }
  }

  // The count merges as a maximum, but is declared as a sum, which starts at 0 and so needs no kernel to clamp it.
  void combine(MetricState& state, const MetricState& other) const override {
    const at::Tensor most = state[bad_steps_].maximum(other[bad_steps_]);
    Metric::combine(state, other);
    state[bad_steps_].copy_(most);
  }

  [[nodiscard]] Value finish(const MetricState& state) const override {
    return state.number(bad_steps_) > 0 ? state.number(bad_steps_) + static_cast<double>(tolerated) : 0;
  }

  Accumulator poison_ = declare("poison");
  Accumulator streak_ = declare_count("streak");
  Accumulator bad_steps_ = declare_count("bad_steps");
};

NanGuard::NanGuard(NanGuardOptions options)
    : options_(std::move(options)), flag_(std::make_shared<Flag>(options_.field)) {
  detail::require_at_least("every", options_.every, 1);
  detail::require_at_least("most_skipped", options_.most_skipped, 1);
}

void NanGuard::attach(Engine& engine) {
  detail::EngineParts& parts = detail::parts_of(engine);
  parts.attachments.sign_up(parts.save_participants, *this);
  engine.add_metric(flag_name(), flag_, {.listed = false});
  const auto notice_scaling = [this](Engine& e) {
    const bool scales = std::ranges::any_of(detail::parts_of(e).updates.members(),
                                            [](const Update* update) { return update->scaler().has_value(); });
    flag_->tolerated = scales ? options_.most_skipped - 1 : 0;
  };
  engine.on(started, notice_scaling);
  engine.on(iteration_completed.every(options_.every) | iteration_completed.every(std::chrono::seconds(1)),
            [this](Engine& e) {
              e.read_later({.metrics = {flag_name()}, .local = true}, [flag = flag_, &e](const LogRow& row) {
                if (row.values.empty() || row.values.front().value.number() == 0) return;
                // Several ranks first stop together, and then all of them fail in `verify`.
                e.group().size() > 1 ? e.terminate_for_now()
                                     : flag->check(row.stamp.iteration, row.values.front().value);
              });
            });
  engine.on(epoch_completed | completed | interrupted, [this](Engine& e) { verify(e); }, {Stage::guard});
}

void NanGuard::verify(Engine& engine) const {
  const AllowSync deliberate;
  const std::vector<Update*> updates = detail::parts_of(engine).updates.members();
  try {
    flag_->check(engine.iteration(), engine.metric(flag_name()));
  } catch (const EmptyMetric&) {  // NOLINT(bugprone-empty-catch): no step has been taken.
  }
  for (const Update* update : updates) {
    const int64_t skipped = update->scaler() ? update->scaler()->skipped().item<int64_t>() : 0;
    const std::string message = c10::str(
        "the last ", skipped, " updates all overflowed float16 and were skipped; scale the data down, or use bfloat16");
    if (skipped >= options_.most_skipped) {
      throw Diverged(std::max<int64_t>(1, engine.iteration() - skipped * update->options().accumulate + 1),
                     "training diverged: " + message);
    }
    if (skipped > 0 && skipped == update->count() && engine.event() == completed)
      warn("nothing was learnt: " + message);
  }
  // A bad gradient shows in the loss only a step later, and that step may never come.
  std::vector<NamedTensors> weights;
  for (const auto& module : engine.tracked_modules()) weights.push_back(Model(nullptr, module).tensors());
  if (weights.empty()) {
    for (const Update* update : updates) weights.push_back(update->optimizer().parameters());
  }
  for (const NamedTensors& tensors : weights) {
    for (const auto& [key, tensor] : tensors) {
      if (!tensor.is_floating_point() || std::isfinite(tensor.detach().sum().item<double>())) continue;
      // A buffer may hold infinities on purpose, as an attention mask does.
      if (!(tensor.requires_grad() ? tensor.isfinite().logical_not() : tensor.isnan()).any().item<bool>()) continue;
      throw Diverged(engine.iteration(),
                     c10::str("training diverged: \"", key, "\" is NaN or infinite after iteration ",
                              engine.iteration(), "; try a lower learning rate or clipping"));
    }
  }
}

}  // namespace kindling
