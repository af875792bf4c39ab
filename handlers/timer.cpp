#include <kindling/handlers/timer.hpp>

namespace kindling {

double Timer::open_seconds() const {
  return *before_ + (since_ ? std::chrono::duration<double>(Clock::now() - *since_).count() : 0);
}

void Timer::attach(Engine& engine) {
  const auto stop = [this](Engine& e) {
    if (!before_) return;
    total_ += last_ = open_seconds();
    ++count_;
    before_.reset();
    if (options_.publish) e.publish(*options_.publish, last_);
  };
  const auto start = [this] {
    before_ = 0;
    since_ = Clock::now();
  };
  // The time between two runs does not count.
  const auto pause = [this] {
    if (before_) before_ = open_seconds();
    since_.reset();
  };
  const auto go_on = [this] {
    if (!since_) since_ = Clock::now();
  };
  engine.on(options_.to, stop, {Stage::guard});
  engine.on(options_.from, start, {Stage::guard});
  engine.on(completed | interrupted, pause, {Stage::guard});
  engine.on(started | batch_started, go_on, {Stage::guard});
}

StateDict Timer::save() const {
  StateDict state;
  state.set("count", count_);
  state.set("last", last_);
  state.set("total", total_);
  if (before_) state.set("open", open_seconds());
  return state;
}

void Timer::load(const StateDict& state) {
  count_ = state.integer("count");
  last_ = state.number("last");
  total_ = state.number("total");
  before_ = state.contains("open") ? std::optional(state.number("open")) : std::nullopt;
  since_.reset();
}

}  // namespace kindling
