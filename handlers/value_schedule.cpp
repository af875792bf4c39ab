#include <kindling/handlers/value_schedule.hpp>

#include <algorithm>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {

void ValueSchedule::attach(Engine& engine) {
  if (!set_) throw InputError("a ValueSchedule needs a function that sets the value");
  if (options_.length) detail::require_at_least("length", *options_.length, 1);
  // Also on `started`, so that the handlers that a resumed run has yet to call see the last step's value.
  engine.on(started, [this](Engine& e) { apply(e); }, {Stage::guard});
  engine.on(iteration_started, [this](Engine& e) { apply(e); }, {Stage::step});
}

void ValueSchedule::apply(const Engine& engine) {
  const bool in_epochs = options_.unit == schedule::Unit::epochs;
  if (length_ == 0 || engine.iteration() == 0)
    length_ =
        options_.length.value_or((in_epochs ? engine.state().limits.epochs : engine.planned_iterations()).value_or(0));
  set_(curve_({options_.base, std::max<int64_t>(0, (in_epochs ? engine.epoch() : engine.iteration()) - 1), length_}));
}

StateDict ValueSchedule::save() const {
  StateDict state;
  state.set("length", length_);
  return state;
}

void ValueSchedule::load(const StateDict& state) { length_ = state.integer("length"); }

}  // namespace kindling
