#include <kindling/handlers/time_limit.hpp>

#include <kindling/engine/detail/require.hpp>

namespace kindling {

TimeLimit::TimeLimit(std::chrono::duration<double> limit) : limit_(limit) {
  detail::require_positive("the time limit", limit.count());
}

void TimeLimit::attach(Engine& engine) {
  engine.on(started, [this](Engine& e) {
    began_ = std::chrono::steady_clock::now();
    first_step_ = e.state().global_step;
    has_stopped_ = false;
  });
  // Not after the step, so that an epoch or a run that has taken its last one still gets its end.
  engine.on(batch_started, [this](Engine& e) {
    if (std::chrono::steady_clock::now() - began_ < limit_ || e.state().global_step == first_step_) return;
    has_stopped_ = true;
    e.terminate_for_now();
  });
}

}  // namespace kindling
