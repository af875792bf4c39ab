#include <kindling/engine/detail/run_loop.hpp>

#include <algorithm>

#include <c10/util/ScopeExit.h>

#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>

namespace kindling::detail {
namespace {

class NoData final : public Source {
  void begin_pass(int64_t /*pass*/) override {}
  void skip(int64_t /*batches*/) override {}
  bool fetch(Batch& /*batch*/) override { return true; }
};

bool has_total(const Limits& limits) { return limits.epochs || limits.iterations; }

void validate(const Limits& limits) {
  for (const auto& [name, limit] : {std::pair{"epochs", limits.epochs}, std::pair{"iterations", limits.iterations},
                                    std::pair{"epoch_length", limits.epoch_length}}) {
    if (limit && *limit < 1) throw InputError("the limit ", name, " must be at least 1, not ", *limit);
  }
}

}  // namespace

C10_ALWAYS_INLINE void RunLoop::ask_for_agreement() noexcept {
  if (pace_ == Pace::together) pace_ = Pace::agreement_due;
}

void RunLoop::run_handlers(const Event& event, Stage from) {
  const Firing outer = firing_;
  const auto restore_outer = c10::make_scope_exit([&] { firing_ = outer; });
  firing_.event = &event;
  parts_.handlers->for_each_due(event, from, engine_, [&](const HandlerTable::Handler& handler) {
    firing_.is_timed = outer.is_timed || handler.timed;
    observed(parts_.observers, engine_, {Activity::Kind::handler, handler.options.name, event.name()},
             [&] { handler.function(engine_); });
    return postponed_ != event;
  });
}

// What is due is set first, so that state saved by one of the handlers goes on after this event.
C10_ALWAYS_INLINE void RunLoop::fire_then(const Event& event, Due next) {
  due_ = next;
  doing_ = Doing::handlers;
  fire(event);
}

// Does the next thing due. Returns false when the run has ended, or waits for the caller to bring a batch.
C10_ALWAYS_INLINE bool RunLoop::advance() {
  if (opening_ == Opening::started_is_due) {
    opening_ = Opening::done;
    ask_for_agreement();
    fire_then(started, due_);
    return true;
  }
  const bool may_stop =
      pace_ == Pace::own ? requests_.load(std::memory_order_relaxed) != 0 : pace_ == Pace::agreement_due;
  if (may_stop && !apply_requests(take_requests())) return false;
  if (postponed_) {
    doing_ = Doing::handlers;
    const Event event = *std::exchange(postponed_, std::nullopt);
    ask_for_agreement();
    run_handlers(event, Stage::evaluation);
    return true;
  }
  const bool has_data = source_ != nullptr || offered_;
  if (held_batch_ == HeldBatch::lost) return has_data && fetch();

  switch (due_) {
    case Due::epoch_started:
      if (run_is_over()) {
        end_run(Status::completed);
        return false;
      }
      if (!has_data) return false;
      ++state_.epoch;
      state_.epoch_iteration = 0;
      parts_.values.reset(Window::epoch);
      fire_then(epoch_started, Due::batch_started);
      return true;

    case Due::batch_started:
      if (epoch_is_over()) {
        due_ = Due::epoch_completed;
        return true;
      }
      if (has_data) fire_then(batch_started, Due::fetch);
      return has_data;

    case Due::fetch:
      if (!has_data) return false;
      if (fetch()) {
        fire_then(batch_completed, Due::iteration_started);
      } else {
        due_ = Due::epoch_completed;
      }
      return true;

    case Due::iteration_started:
      ++state_.iteration;
      ++state_.epoch_iteration;
      ++state_.global_step;
      fire_then(iteration_started, Due::step);
      return true;

    case Due::step:
      ask_for_agreement();
      take_step();
      fire_then(iteration_completed, Due::batch_started);
      if (!parts_.reads.empty()) parts_.reads.deliver_ready();
      return true;

    case Due::epoch_completed:
      if (!state_.limits.epoch_length) position_ = {position_.pass + 1, 0};
      ask_for_agreement();
      fire_then(epoch_completed, Due::epoch_started);
      return true;
  }
  return false;
}

unsigned RunLoop::take_requests() {
  unsigned requests = requests_.exchange(0);
  if (pace_ == Pace::own) return requests;
  pace_ = Pace::together;
  const std::string refusal = std::exchange(parts_.replay_refusal.own, {});
  observed(parts_.observers, engine_, {Activity::Kind::waiting}, [&] {
    const auto all =
        group().gather(c10::str("go on after iteration ", state_.iteration), c10::str(requests, ' ', refusal));
    for (size_t rank = 0; rank < all.size(); ++rank) {
      size_t digits = 0;
      requests |= std::stoul(all[rank], &digits);
      if (refusal.empty() && all[rank].size() > digits + 1)
        parts_.replay_refusal.of_other_rank = c10::str("on rank ", rank, ',', all[rank].substr(digits));
    }
  });
  return requests;
}

// Returns false if the run has stopped.
bool RunLoop::apply_requests(unsigned requests) {
  if ((requests & terminate_epoch_request) != 0 && due_ != Due::epoch_started) {
    if (due_ == Due::step) {  // That step is never taken, so it does not count.
      --state_.iteration;
      --state_.epoch_iteration;
      --state_.global_step;
    }
    held_batch_ = HeldBatch::in_hand;
    due_ = Due::epoch_completed;
  }
  if ((requests & ~terminate_epoch_request) == 0) return true;
  requests_ |= requests & terminate_request;  // For state that is saved at the end.
  end_run((requests & (terminate_request | unsaved_terminate_request)) != 0 ? Status::terminated : Status::interrupted);
  return false;
}

void RunLoop::update_metrics() {
  if (state_.output.size() == 0 && group().size() > 1) return;  // This rank's share of the batch was empty.
  for (auto& entry : parts_.values.metrics) {
    if (std::exchange(entry.updated_by_step, false)) continue;
    observed(parts_.observers, engine_, {Activity::Kind::metric, entry.name},
             [&] { entry.metric->update(state_.output, state_.batch); });
  }
}

void RunLoop::end_run(Status status) {
  doing_ = Doing::loop;
  parts_.reads.deliver_all();
  state_.status = status;
  if (status == Status::terminated) fire(terminated);
  fire(status == Status::interrupted ? interrupted : completed);
  parts_.reads.deliver_all();
  if (status != Status::interrupted) requests_ = 0;
}

bool RunLoop::fetch() {
  if (source_ == nullptr) {
    state_.batch = *std::exchange(offered_, std::nullopt);
    ++position_.batch;
    held_batch_ = HeldBatch::in_hand;
    return true;
  }
  bool fetched = false;
  const auto from_this_pass = [&]() C10_ALWAYS_INLINE_ATTRIBUTE {
    doing_ = Doing::loop;
    source_->seek(position_);
    doing_ = Doing::fetch;
    observed(parts_.observers, engine_, {Activity::Kind::fetch}, [&] { fetched = source_->next(state_.batch); });
    doing_ = Doing::loop;
    if (!fetched && position_.batch == 0) {
      throw InputError("the data gave no batch in epoch ", state_.epoch, "; it is empty, or can be read only once");
    }
  };
  from_this_pass();
  if (!fetched && state_.limits.epoch_length) {
    position_ = {position_.pass + 1, 0};
    from_this_pass();
  }
  if (!fetched && held_batch_ == HeldBatch::lost)
    throw InputError("the data has no batch ", position_.batch + 1, " to resume at");
  if (fetched) ++position_.batch;
  held_batch_ = HeldBatch::in_hand;
  return fetched;
}

void RunLoop::take_step() {
  if (parts_.values.has_reads) parts_.values.reset_those_read();
  doing_ = Doing::step;
  observed(parts_.observers, engine_, {Activity::Kind::step}, [&] {
    const auto step = [this] {
      const OwnKernels kernels(!parts_.is_exact);
      parts_.step(engine_, state_.batch, state_.output);
    };
    if (state_.global_step == 1) [[unlikely]] {
      parts_.step_writes.watch(parts_, step);
    } else {
      step();
    }
  });
  state_.output.detach();
  state_.batch.detach();
  if (!state_.output.has_size() && state_.batch.has_samples()) state_.output.set_size(state_.batch.size());
  due_ = Due::batch_started;  // The step is taken, even if a metric refuses its output.
  doing_ = Doing::handlers;
  if (!parts_.values.metrics.empty()) update_metrics();
}

std::optional<int64_t> RunLoop::epoch_limit() const {
  const bool own_loop = source_ == nullptr;
  return has_total(state_.limits) || own_loop ? state_.limits.epochs : 1;
}

bool RunLoop::run_is_over() const {
  const auto reached = [](int64_t count, std::optional<int64_t> limit) { return limit && count >= *limit; };
  return control_ == Control::loop_until_end || reached(state_.epoch, epoch_limit()) ||
         reached(state_.iteration, state_.limits.iterations);
}

bool RunLoop::epoch_is_over() {
  const Limits& limits = state_.limits;
  if (control_ == Control::loop_until_end || (limits.iterations && state_.iteration >= *limits.iterations)) return true;
  if (limits.epoch_length) return state_.epoch_iteration >= *limits.epoch_length;
  if (source_ == nullptr || position_.batch == 0) return false;
  doing_ = Doing::loop;
  source_->seek(position_);
  const auto size = source_->size();
  return size && position_.batch >= *size;
}

void RunLoop::drive(Control control) {
  control_ = control;
  const auto done = c10::make_scope_exit([this] {
    control_ = Control::caller;
    source_ = nullptr;
    offered_.reset();
    if (state_.status != Status::running) parts_.run_scopes.clear();
  });
  while (true) {
    try {
      while (advance()) {
      }
      return;
    } catch (...) {
      if (!recover()) throw;
    }
  }
}

// Tells the exception_raised handlers, and returns whether the run goes on.
bool RunLoop::recover() {
  const Doing failed = doing_;
  state_.exception = std::current_exception();
  on_failure_ = OnFailure::stop;
  const auto whatever_it_throws = [](const auto& work) {
    try {
      work();
    } catch (...) {
      warn("while an exception was being handled, another was dropped: " + describe(std::current_exception()));
    }
  };
  // A rank that left something out would be out of step with the others, so there it is always the end.
  if (pace_ != Pace::own) group().announce_failure(describe(state_.exception));
  while (!parts_.reads.empty()) whatever_it_throws([&] { parts_.reads.deliver_all(); });
  parts_.handlers->count(exception_raised);
  firing_.event = &exception_raised;
  whatever_it_throws([&] {
    parts_.handlers->for_each_due(exception_raised, Stage::step, engine_, [&](const auto& handler) {
      whatever_it_throws([&] { handler.function(engine_); });
      return true;
    });
  });
  firing_.event = nullptr;

  if (on_failure_ == OnFailure::stop || failed == Doing::loop || pace_ != Pace::own) {
    state_.status = Status::failed;
    return false;
  }
  if (failed == Doing::fetch) {
    ++position_.batch;
    held_batch_ = HeldBatch::in_hand;
  }
  if (failed != Doing::handlers) due_ = Due::batch_started;
  state_.exception = nullptr;
  return true;
}

void RunLoop::prepare(const Limits& limits) {
  if (is_driving()) throw Error("this engine is already running; a handler may run another engine, but not its own");
  validate(limits);
  const Status last = state_.status;
  const bool ended = last == Status::completed || last == Status::terminated;
  const bool never_trained = !has_total(limits) && !has_total(state_.limits) && parts_.tracked.optimizers().empty();
  if (parts_.options.role == Role::evaluator
          ? last != Status::idle
          : parts_.options.role == Role::inferred && never_trained && (ended || last == Status::failed)) {
    restart({});
  }
  requested_limits_ = limits;
  apply_limits();
  if (state_.status != Status::interrupted && state_.status != Status::running) opening_ = Opening::started_is_due;
}

void RunLoop::apply_limits() {
  if (has_total(requested_limits_)) {
    state_.limits.epochs = requested_limits_.epochs;
    state_.limits.iterations = requested_limits_.iterations;
  }
  if (requested_limits_.epoch_length) state_.limits.epoch_length = requested_limits_.epoch_length;
}

void RunLoop::run(Source* source) {
  source_ = source;
  const bool ended = state_.status == Status::completed || state_.status == Status::terminated;
  if (ended && due_ == Due::epoch_started && run_is_over()) {
    source_ = nullptr;
    throw Error("this engine has finished, after ", state_.epoch, " epochs and ", state_.iteration, " iterations. ",
                "Limits are totals: raise them to go on, call restart() to count from zero, or give the engine ",
                "Role::evaluator to have it start afresh at each run");
  }
  // An evaluator's ranks share nothing until its metrics are read, so each goes at its own pace.
  if (group().size() == 1 || parts_.options.role == Role::evaluator) {
    pace_ = Pace::own;
  } else if (pace_ == Pace::own) {
    pace_ = Pace::together;
  }
  if (source != nullptr) source->shard(group().rank(), group().size());
  state_.status = Status::running;
  state_.exception = nullptr;
  drive(Control::loop);
}

void RunLoop::run_without_data() {
  if (!state_.limits.iterations && !state_.limits.epoch_length) {
    throw InputError("a run with no data needs the limit iterations or epoch_length");
  }
  NoData nothing;
  run(&nothing);
}

void RunLoop::restart(const Limits& limits) {
  if (is_driving()) throw Error("restart() cannot be called while the engine is running");
  validate(limits);
  state_ = {.global_step = state_.global_step, .limits = limits};
  // An evaluator sees the same batches each time. Anything else would learn less from the same shuffle again.
  position_ = {parts_.options.role == Role::evaluator ? 0 : position_.pass + (position_.batch > 0 ? 1 : 0), 0};
  due_ = Due::epoch_started;
  postponed_.reset();
  requests_ = 0;
  opening_ = Opening::started_is_due;
  held_batch_ = HeldBatch::in_hand;
  parts_.adapters.forget();
  parts_.handlers->reset_counts();
  parts_.values.reset(Window::run);
}

void RunLoop::postpone_event() {
  if (event() != iteration_completed && event() != epoch_completed) {
    throw Error("only iteration_completed and epoch_completed can be postponed");
  }
  postponed_ = event();
  request(interrupt_request);
}

// Whether a call of the caller's own loop has anything to do.
bool RunLoop::own_loop_is_running(const char* call) const {
  if (is_driving()) throw Error(call, " is for the caller's own loop, and cannot be called from a step or a handler");
  if (state_.status == Status::idle) throw Error("call start() before ", call);
  return state_.status == Status::running;
}

bool RunLoop::step(Batch batch) {
  if (!own_loop_is_running("step()")) return false;
  offered_ = std::move(batch);
  drive(Control::loop);
  return state_.status == Status::running;
}

void RunLoop::end_epoch() {
  if (!own_loop_is_running("end_epoch()")) return;
  ask_for_agreement();
  request(terminate_epoch_request);
  drive(Control::loop);
}

void RunLoop::finish() {
  if (!own_loop_is_running("finish()")) return;
  ask_for_agreement();
  request(terminate_epoch_request);
  drive(Control::loop_until_end);
}

std::optional<int64_t> RunLoop::iterations_per_epoch() const {
  if (state_.limits.epoch_length) return state_.limits.epoch_length;
  return source_ != nullptr ? source_->size() : std::nullopt;
}

std::optional<int64_t> RunLoop::planned_iterations() const {
  const auto epochs = epoch_limit();
  const auto length = iterations_per_epoch();
  const auto limit = state_.limits.iterations;
  if (!epochs || !length) return limit;
  const int64_t left_in_epoch = due_ == Due::epoch_started ? 0 : *length - state_.epoch_iteration;
  const int64_t by_epochs = state_.iteration + left_in_epoch + std::max<int64_t>(0, *epochs - state_.epoch) * *length;
  return std::min(by_epochs, limit.value_or(by_epochs));
}

}  // namespace kindling::detail
