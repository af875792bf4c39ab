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
  // Not after the step, where a checkpoint would save the request to stop and hand it to the resumed run.
  engine.on(batch_started, [this](Engine& e) {
    if (std::chrono::steady_clock::now() - began_ < limit_ || e.state().global_step == first_step_) return;
    has_stopped_ = true;
    e.terminate();
  });
}

}  // namespace kindling
