#include <kindling/engine/update/schedule.hpp>

#include <algorithm>
#include <array>
#include <cmath>

#include <kindling/engine/base/detail/require.hpp>
#include <kindling/engine/engine.hpp>

namespace kindling {
namespace {

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

// 0 if it is not known.
int64_t planned_length(const Engine& engine, bool in_epochs, int64_t accumulate) {
  const auto iterations = engine.planned_iterations();
  const auto per_epoch = engine.iterations_per_epoch();
  if (!iterations || !per_epoch || *per_epoch == 0) {
    return in_epochs ? engine.state().limits.epochs.value_or(0) : divide_up(iterations.value_or(0), accumulate);
  }
  if (in_epochs) return divide_up(*iterations, *per_epoch);
  // Each epoch flushes its last window.
  return *iterations / *per_epoch * divide_up(*per_epoch, accumulate) + divide_up(*iterations % *per_epoch, accumulate);
}

}  // namespace

Schedule::Schedule(OptimizerRef optimizer, const schedule::Plateau& plateau, const ScheduleOptions& options)
    : Schedule(std::move(optimizer), schedule::Constant(), options) {
  detail::require_fraction("factor", plateau.factor);
  detail::require_at_least("patience", plateau.patience, 0);
  detail::require_at_least("cooldown", plateau.cooldown, 0);
  detail::require_not_negative("min_lr", plateau.min_lr);
  plateau_ = PlateauState{plateau, Monitor(plateau.monitor)};
}

void Schedule::initialize() {
  detail::require_at_least("warmup", options_.warmup, 0);
  if (options_.warmup_start) detail::require_not_negative("warmup_start", *options_.warmup_start);
  if (options_.length) detail::require_at_least("length", *options_.length, 1);
  length_ = options_.length.value_or(0);
  for (size_t group = 0; group < optimizer_->groups(); ++group) {
    base_rates_.push_back(optimizer_->lr(group));
    // Where a curve starts does not depend on its length, which an engine may yet supply.
    optimizer_->set_lr(rate(base_rates_.back(), options_.length.value_or(std::numeric_limits<int32_t>::max())), group);
  }
}

double Schedule::rate(double base_lr, int64_t length) const {
  const int64_t warmup = options_.warmup;
  schedule::Point at{base_lr, epochs_, length};
  if (!counts_epochs()) {
    at.position = std::max<int64_t>(0, updates_ - warmup);
    if (length > 0) at.length = std::max<int64_t>(1, length - warmup);
  }
  double lr = curve_(at);
  if (plateau_) {
    lr = std::max(lr * std::pow(plateau_->options.factor, plateau_->cuts), std::min(lr, plateau_->options.min_lr));
  }
  if (updates_ + 1 >= warmup) return lr;
  const double start = options_.warmup_start.value_or(1 / static_cast<double>(warmup));
  return lr * std::lerp(start, 1.0, static_cast<double>(updates_) / static_cast<double>(warmup - 1));
}

// A curve may be any function, so this tries it with another length.
bool Schedule::curve_uses_length() const {
  const double base_lr = std::ranges::max(base_rates_);
  return std::ranges::any_of(std::array<int64_t, 4>{length_ / 4, length_ / 2, length_ - 1, length_}, [&](int64_t at) {
    return curve_({base_lr, at, length_}) != curve_({base_lr, at, 3 * length_ + 1});
  });
}

bool Schedule::has_ended() const { return length_ > 0 && position() + 1 >= length_ && curve_uses_length(); }

void Schedule::apply() {
  for (size_t group = 0; group < base_rates_.size(); ++group)
    optimizer_->set_lr(rate(base_rates_[group], length_), group);
}

void Schedule::step() {
  ++updates_;
  apply();
}

void Schedule::end_epoch() {
  ++epochs_;
  apply();
}

void Schedule::observe(double value) {
  if (!plateau_) throw Error("only a Plateau schedule observes values");
  auto& [options, monitor, failures, cooling, cuts] = *plateau_;
  failures = monitor.observe(value) ? 0 : failures + 1;
  if (cooling > 0) {
    --cooling;
    failures = 0;
  }
  if (failures > options.patience) {
    ++cuts;
    cooling = options.cooldown;
    failures = 0;
  }
  if (!origin_) apply();  // Under an engine the new rate waits for the next step, so a log shows the one that was used.
}

void Schedule::begin_run(const Engine& engine) {
  const Update* update = detail::update_of(engine, *optimizer_);
  update_ = update != nullptr ? detail::Ref<const Update>(*update, "the Update") : detail::Ref<const Update>();
  const int64_t planned =
      options_.length.value_or(planned_length(engine, counts_epochs(), update_ ? update_->options().accumulate : 1));
  if (!origin_ || engine.iteration() == 0) {
    origin_ = update_ ? update_->count() : engine.state().global_step;
    length_ = planned;
    updates_ = epochs_ = 0;
    if (!counts_epochs() && length_ > 0 && options_.warmup > length_) {
      warn(c10::str("the warm-up takes ", options_.warmup, " updates, but the run has only ", length_));
    }
  } else if (planned > length_ && has_ended()) {
    throw InputError("the schedule has ended after ", length_, counts_epochs() ? " epochs" : " updates",
                     ", so further ones would hardly train; begin a new run, with a new schedule, from these weights");
  } else if (length_ > 0) {
    length_ = std::max(length_, planned);  // A curve that has not ended stretches to the run's new end.
  }
  static_cast<void>(rate(base_rates_.front(), length_));  // Fails now if the curve needs a length and has none.
}

void Schedule::attach(Engine& engine) {
  detail::EngineParts& parts = detail::parts_of(engine);
  parts.attachments.sign_up(parts.replayables, *this);
  engine.on(started, [this](Engine& e) { begin_run(e); });
  const auto before_step = [this](Engine& e) {
    if (!origin_) begin_run(e);
    updates_ = std::max<int64_t>(0, (update_ ? update_->count() : e.state().global_step - 1) - *origin_);
    epochs_ = e.epoch() - 1;
    apply();
  };
  engine.on(iteration_started, before_step, {Stage::step});
  if (!plateau_) return;
  engine.on(plateau_->monitor.trigger(), [this](Engine& e) {
    if (const auto value = plateau_->monitor.poll(e)) observe(*value);
  });
  engine.on(completed, [this](Engine& e) { plateau_->monitor.warn_if_never_seen(e); });
}

StateDict Schedule::save() const {
  StateDict state;
  state.set("updates", updates_);
  state.set("epochs", epochs_);
  state.set("length", length_);
  if (origin_) state.set("origin", *origin_);
  for (size_t group = 0; group < base_rates_.size(); ++group)
    state.set(c10::str("base_lr/", group), base_rates_[group]);
  if (plateau_) {
    state.nest("monitor", plateau_->monitor.save());
    state.set("failures", plateau_->failures);
    state.set("cooling", plateau_->cooling);
    state.set("cuts", plateau_->cuts);
  }
  return state;
}

void Schedule::load(const StateDict& state) {
  updates_ = state.integer("updates");
  epochs_ = state.integer("epochs");
  length_ = state.integer("length");
  origin_ = state.contains("origin") ? std::optional(state.integer("origin")) : std::nullopt;
  for (size_t group = 0; group < base_rates_.size(); ++group)
    base_rates_[group] = state.number(c10::str("base_lr/", group));
  if (plateau_) {
    plateau_->monitor.load(state.child("monitor"));
    plateau_->failures = state.integer("failures");
    plateau_->cooling = state.integer("cooling");
    plateau_->cuts = state.integer("cuts");
  }
  if (!origin_ && (updates_ > 0 || epochs_ > 0 || plateau_)) apply();
}

}  // namespace kindling
