#include <kindling/handlers/time_limit.hpp>

#include <algorithm>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {

TimeLimit::TimeLimit(std::chrono::duration<double> limit) : limit_(limit) {
  detail::require_positive("the time limit", limit.count());
}

void TimeLimit::attach(Engine& engine) {
  const auto begin = [this](Engine& e) {
    began_ = std::chrono::steady_clock::now();
    first_step_ = e.state().global_step;
    has_stopped_ = false;
  };
  engine.on(started, begin);
  engine.on(interrupted, [this] { began_.reset(); });
  const auto stop_if_late = [this, begin](Engine& e) {
    if (!began_) begin(e);
    if (std::chrono::steady_clock::now() - *began_ < limit_ || e.state().global_step == first_step_) return;
    has_stopped_ = true;
    e.terminate_for_now();
  };
  // An epoch or a run that has taken its last step still gets its end. One rank stops before the batch, and several
  // after it.
  if (engine.group().size() == 1) {
    engine.on(batch_started, stop_if_late);
    return;
  }
  const auto is_midway = [](Engine& e) {
    const bool ends_epoch = e.event() == iteration_completed && e.state().epoch_iteration == e.iterations_per_epoch();
    return !ends_epoch && e.iteration() != e.planned_iterations();
  };
  engine.on((iteration_completed | epoch_completed).when(is_midway), stop_if_late);
  engine.on(terminated, [this](Engine& e) {
    has_stopped_ = std::ranges::count(e.group().gather("compare clocks", has_stopped_ ? "late" : ""), "late") > 0;
  });
}

}  // namespace kindling
