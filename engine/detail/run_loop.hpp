#pragma once

#include <atomic>
#include <optional>

#include <kindling/engine/detail/engine_parts.hpp>

namespace kindling::detail {

/// An engine's run. It is a state machine over the next thing due, so that a run can stop after any event and go on
/// from there: later, in another process, or when the caller's own loop brings the next batch.
class RunLoop {
 public:
  /// They are bits of one number. Saved state holds the first two.
  enum Request : unsigned {
    terminate_request = 1,
    terminate_epoch_request = 2,
    interrupt_request = 4,
    unsaved_terminate_request = 8,
  };

  RunLoop(Engine& engine, EngineParts& parts) : engine_(engine), parts_(parts), state_(parts.state) {}

  /// Takes the limits of the coming `run`, and starts an evaluator afresh.
  void prepare(const Limits& limits);
  /// Runs until the end or an interrupt. With no source, it runs until it needs a batch from `step`.
  void run(Source* source);
  /// The same with empty batches.
  void run_without_data();

  // These do what the Engine's methods of the same names say.
  void restart(const Limits& limits);
  bool step(Batch batch);
  void end_epoch();
  void finish();
  void carry_on() noexcept { on_failure_ = OnFailure::carry_on; }
  void postpone_event();
  C10_ALWAYS_INLINE void fire(const Event& event) {
    if (parts_.handlers->count(event)) run_handlers(event, Stage::step);
  }
  [[nodiscard]] std::optional<Event> event() const noexcept {
    return firing_.event != nullptr ? std::optional(*firing_.event) : std::nullopt;
  }
  [[nodiscard]] std::optional<int64_t> iterations_per_epoch() const;
  [[nodiscard]] std::optional<int64_t> planned_iterations() const;

  /// Any thread may call these two.
  void request(Request what) noexcept { requests_ |= what; }
  [[nodiscard]] bool is_requested(Request what) const noexcept { return (requests_ & what) != 0; }

  [[nodiscard]] bool is_driving() const noexcept { return control_ != Control::caller; }
  /// Whether a handler with a wall-clock filter is running, or has fired the present event.
  [[nodiscard]] bool is_in_timed_handler() const noexcept { return firing_.is_timed; }

  /// The counters, the next thing due and the place in the data.
  [[nodiscard]] StateDict save() const;
  /// It reads all of `saved` before it changes anything.
  void load(const StateDict& saved);

 private:
  /// The next thing that the loop will do. Saved state holds these numbers.
  enum class Due { epoch_started, batch_started, fetch, iteration_started, step, epoch_completed };
  /// Whose code is running, which decides what `carry_on` drops.
  enum class Doing { loop, fetch, step, handlers };
  enum class Control { caller, loop, loop_until_end };
  /// Ranks that step together act on requests only at points where they have agreed on them.
  enum class Pace { own, together, agreement_due };
  enum class Opening { started_is_due, done };
  /// A run that was saved between a fetch and its step has to fetch that batch again.
  enum class HeldBatch { in_hand, lost };
  enum class OnFailure { stop, carry_on };

  struct Firing {
    const Event* event = nullptr;
    bool is_timed = false;
  };

  void apply_limits();
  void drive(Control control);
  bool advance();
  void ask_for_agreement() noexcept;
  unsigned take_requests();
  bool apply_requests(unsigned requests);
  bool fetch();
  void take_step();
  void update_metrics();
  void fire_then(const Event& event, Due next);
  void run_handlers(const Event& event, Stage from);
  void end_run(Status status);
  bool recover();
  [[nodiscard]] ProcessGroup& group() const noexcept { return *parts_.options.group; }
  [[nodiscard]] bool holds_batch() const noexcept { return due_ == Due::iteration_started || due_ == Due::step; }
  [[nodiscard]] bool run_is_over() const;
  [[nodiscard]] bool epoch_is_over();
  [[nodiscard]] std::optional<int64_t> epoch_limit() const;
  [[nodiscard]] bool own_loop_is_running(const char* call) const;

  Engine& engine_;
  EngineParts& parts_;
  State& state_;

  Source* source_ = nullptr;
  /// The batch that the caller's own loop has brought.
  std::optional<Batch> offered_;
  Position position_;
  Limits requested_limits_;
  std::atomic<unsigned> requests_ = 0;
  Firing firing_;
  std::optional<Event> postponed_;

  Due due_ = Due::epoch_started;
  Doing doing_ = Doing::loop;
  Control control_ = Control::caller;
  Pace pace_ = Pace::own;
  Opening opening_ = Opening::started_is_due;
  HeldBatch held_batch_ = HeldBatch::in_hand;
  OnFailure on_failure_ = OnFailure::stop;
};

}  // namespace kindling::detail
