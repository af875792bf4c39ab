// The run loop. It is a state machine over the next thing due, so that a run can stop after any event and go on from
// there: later, in another process, or when the caller's own loop brings the next batch.
#include <algorithm>

#include <c10/util/ScopeExit.h>

#include <kindling/engine/engine.hpp>

namespace kindling {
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

// What is due is set first, so that state saved by one of the handlers goes on after this event.
C10_ALWAYS_INLINE void Engine::fire_then(const Event& event, Due next) {
  due_ = next;
  doing_ = Doing::handlers;
  fire(event);
}

// Does the next thing due. Returns false when the run has ended, or waits for the caller to bring a batch.
C10_ALWAYS_INLINE bool Engine::advance() {
  if (start_due_) {
    start_due_ = false;
    agreement_due_ = true;
    fire_then(started, due_);
    return true;
  }
  const bool may_stop = is_in_lockstep_ ? agreement_due_ : requests_.load(std::memory_order_relaxed) != 0;
  if (may_stop && !heed_requests(take_requests())) return false;
  if (postponed_) {
    doing_ = Doing::handlers;
    const Event event = *std::exchange(postponed_, std::nullopt);
    agreement_due_ = true;
    run_handlers(event, Stage::evaluation);
    return true;
  }
  const bool has_data = source_ != nullptr || offered_;
  if (refetch_due_) return has_data && fetch();

  switch (due_) {
    case Due::epoch_started:
      if (run_is_over()) {
        end_run(Status::completed);
        return false;
      }
      if (!has_data) return false;
      ++state_.epoch;
      state_.epoch_iteration = 0;
      values_.reset(Window::epoch);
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
      agreement_due_ = true;
      take_step();
      fire_then(iteration_completed, Due::batch_started);
      if (!reads_.empty()) reads_.deliver_ready();
      return true;

    case Due::epoch_completed:
      if (!state_.limits.epoch_length) position_ = {position_.pass + 1, 0};
      agreement_due_ = true;
      fire_then(epoch_completed, Due::epoch_started);
      return true;
  }
  return false;
}

unsigned Engine::take_requests() {
  unsigned requests = requests_.exchange(0);
  agreement_due_ = false;
  if (!is_in_lockstep_) return requests;
  detail::observed(observers_, *this, {Activity::Kind::waiting}, [&] {
    for (const std::string& theirs :
         group().gather(c10::str("go on after iteration ", state_.iteration), std::to_string(requests)))
      requests |= std::stoul(theirs);
  });
  return requests;
}

// Returns false if the run has stopped.
bool Engine::heed_requests(unsigned requests) {
  if ((requests & terminate_epoch_request) != 0 && due_ != Due::epoch_started) {
    if (due_ == Due::step) {  // That step is never taken, so it does not count.
      --state_.iteration;
      --state_.epoch_iteration;
      --state_.global_step;
    }
    refetch_due_ = false;
    due_ = Due::epoch_completed;
  }
  if ((requests & ~terminate_epoch_request) == 0) return true;
  requests_ |= requests & terminate_request;  // For state that is saved at the end.
  end_run((requests & (terminate_request | unsaved_terminate_request)) != 0 ? Status::terminated : Status::interrupted);
  return false;
}

void Engine::end_run(Status status) {
  doing_ = Doing::loop;
  reads_.deliver_all();
  state_.status = status;
  if (status == Status::terminated) fire(terminated);
  fire(status == Status::interrupted ? interrupted : completed);
  reads_.deliver_all();
  if (status != Status::interrupted) requests_ = 0;
}

bool Engine::fetch() {
  if (source_ == nullptr) {
    state_.batch = *std::exchange(offered_, std::nullopt);
    ++position_.batch;
    refetch_due_ = false;
    return true;
  }
  bool fetched = false;
  const auto from_this_pass = [&]() C10_ALWAYS_INLINE_ATTRIBUTE {
    doing_ = Doing::loop;
    source_->seek(position_);
    doing_ = Doing::fetch;
    detail::observed(observers_, *this, {Activity::Kind::fetch}, [&] { fetched = source_->next(state_.batch); });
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
  if (!fetched && refetch_due_) throw InputError("the data has no batch ", position_.batch + 1, " to resume at");
  if (fetched) ++position_.batch;
  refetch_due_ = false;
  return fetched;
}

void Engine::take_step() {
  if (values_.has_reads) values_.reset_those_read();
  doing_ = Doing::step;
  detail::observed(observers_, *this, {Activity::Kind::step}, [&] { step_(*this, state_.batch, state_.output); });
  state_.output.detach();
  state_.batch.detach();
  if (!state_.output.has_size() && state_.batch.has_samples()) state_.output.set_size(state_.batch.size());
  due_ = Due::batch_started;  // The step is taken, even if a metric refuses its output.
  doing_ = Doing::handlers;
  if (!values_.metrics.empty()) update_metrics();
}

std::optional<int64_t> Engine::epoch_limit() const {
  const bool own_loop = source_ == nullptr;
  return has_total(state_.limits) || own_loop ? state_.limits.epochs : 1;
}

bool Engine::run_is_over() const {
  const auto reached = [](int64_t count, std::optional<int64_t> limit) { return limit && count >= *limit; };
  return finishing_ || reached(state_.epoch, epoch_limit()) || reached(state_.iteration, state_.limits.iterations);
}

bool Engine::epoch_is_over() {
  const Limits& limits = state_.limits;
  if (finishing_ || (limits.iterations && state_.iteration >= *limits.iterations)) return true;
  if (limits.epoch_length) return state_.epoch_iteration >= *limits.epoch_length;
  if (source_ == nullptr || position_.batch == 0) return false;
  doing_ = Doing::loop;
  source_->seek(position_);
  const auto size = source_->size();
  return size && position_.batch >= *size;
}

void Engine::drive() {
  driving_ = true;
  const auto done = c10::make_scope_exit([this] {
    driving_ = finishing_ = false;
    source_ = nullptr;
    offered_.reset();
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
bool Engine::recover() {
  const Doing failed = doing_;
  state_.exception = std::current_exception();
  carry_on_ = false;
  const auto whatever_it_throws = [](const auto& work) {
    try {
      work();
    } catch (...) {
      warn("while an exception was being handled, another was dropped: " + describe(std::current_exception()));
    }
  };
  // A rank that left something out would be out of step with the others, so there it is always the end.
  if (is_in_lockstep_) group().announce_failure(describe(state_.exception));
  while (!reads_.empty()) whatever_it_throws([&] { reads_.deliver_all(); });
  handlers_->count(exception_raised);
  event_ = &exception_raised;
  whatever_it_throws([&] {
    handlers_->for_each_due(exception_raised, Stage::step, *this, [&](const auto& handler) {
      whatever_it_throws([&] { handler.function(*this); });
      return true;
    });
  });
  event_ = nullptr;

  if (!carry_on_ || failed == Doing::loop || is_in_lockstep_) {
    state_.status = Status::failed;
    return false;
  }
  if (failed == Doing::fetch) {
    ++position_.batch;
    refetch_due_ = false;
  }
  if (failed != Doing::handlers) due_ = Due::batch_started;
  state_.exception = nullptr;
  return true;
}

void Engine::begin(const Limits& limits) {
  if (driving_) throw Error("this engine is already running; a handler may run another engine, but not its own");
  validate(limits);
  const Status last = state_.status;
  const bool ended = last == Status::completed || last == Status::terminated;
  const bool never_trained = !has_total(limits) && !has_total(state_.limits) && tracked_.optimizers().empty();
  if (role() == Role::evaluator ? last != Status::idle
                                : role() == Role::inferred && never_trained && (ended || last == Status::failed)) {
    restart({});
  }
  requested_limits_ = limits;
  apply_limits();
  start_due_ = start_due_ || (state_.status != Status::interrupted && state_.status != Status::running);
}

void Engine::apply_limits() {
  if (has_total(requested_limits_)) {
    state_.limits.epochs = requested_limits_.epochs;
    state_.limits.iterations = requested_limits_.iterations;
  }
  if (requested_limits_.epoch_length) state_.limits.epoch_length = requested_limits_.epoch_length;
}

void Engine::set_running(Source* source) {
  source_ = source;
  const bool ended = state_.status == Status::completed || state_.status == Status::terminated;
  if (ended && due_ == Due::epoch_started && run_is_over()) {
    source_ = nullptr;
    throw Error("this engine has finished, after ", state_.epoch, " epochs and ", state_.iteration, " iterations. ",
                "Limits are totals: raise them to go on, call restart() to count from zero, or give the engine ",
                "Role::evaluator to have it start afresh at each run");
  }
  // An evaluator's ranks share nothing until its metrics are read, so each goes at its own pace.
  is_in_lockstep_ = group().size() > 1 && role() != Role::evaluator;
  if (source != nullptr) source->shard(group().rank(), group().size());
  state_.status = Status::running;
  state_.exception = nullptr;
  drive();
}

const State& Engine::run(const Limits& limits) {
  begin(limits);
  if (!state_.limits.iterations && !state_.limits.epoch_length) {
    throw InputError("a run with no data needs the limit iterations or epoch_length");
  }
  NoData nothing;
  set_running(&nothing);
  return state_;
}

void Engine::restart(const Limits& limits) {
  if (driving_) throw Error("restart() cannot be called while the engine is running");
  validate(limits);
  state_ = {.global_step = state_.global_step, .limits = limits};
  // An evaluator sees the same batches each time. Anything else would learn less from the same shuffle again.
  position_ = {role() == Role::evaluator ? 0 : position_.pass + (position_.batch > 0 ? 1 : 0), 0};
  due_ = Due::epoch_started;
  postponed_.reset();
  requests_ = 0;
  start_due_ = true;
  refetch_due_ = false;
  adapters_.forget();
  handlers_->reset_counts();
  values_.reset(Window::run);
}

void Engine::postpone_event() {
  if (event() != iteration_completed && event() != epoch_completed) {
    throw Error("only iteration_completed and epoch_completed can be postponed");
  }
  postponed_ = event();
  interrupt();
}

void Engine::start(const Limits& limits) {
  begin(limits);
  set_running(nullptr);
}

// Whether a call of the caller's own loop has anything to do.
bool Engine::own_loop_is_running(const char* call) const {
  if (driving_) throw Error(call, " is for the caller's own loop, and cannot be called from a step or a handler");
  if (state_.status == Status::idle) throw Error("call start() before ", call);
  return state_.status == Status::running;
}

bool Engine::step(Batch batch) {
  if (!own_loop_is_running("step()")) return false;
  offered_ = std::move(batch);
  drive();
  return state_.status == Status::running;
}

void Engine::end_epoch() {
  if (!own_loop_is_running("end_epoch()")) return;
  agreement_due_ = true;
  terminate_epoch();
  drive();
}

void Engine::finish() {
  if (!own_loop_is_running("finish()")) return;
  finishing_ = agreement_due_ = true;
  terminate_epoch();
  drive();
}

std::optional<int64_t> Engine::iterations_per_epoch() const {
  if (state_.limits.epoch_length) return state_.limits.epoch_length;
  return source_ != nullptr ? source_->size() : std::nullopt;
}

std::optional<int64_t> Engine::planned_iterations() const {
  const auto epochs = epoch_limit();
  const auto length = iterations_per_epoch();
  const auto limit = state_.limits.iterations;
  if (!epochs || !length) return limit;
  const int64_t left_in_epoch = due_ == Due::epoch_started ? 0 : *length - state_.epoch_iteration;
  const int64_t by_epochs = state_.iteration + left_in_epoch + std::max<int64_t>(0, *epochs - state_.epoch) * *length;
  return std::min(by_epochs, limit.value_or(by_epochs));
}

}  // namespace kindling
