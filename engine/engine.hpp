#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <typeindex>
#include <vector>

#include <kindling/engine/data/detail/adapters.hpp>
#include <kindling/engine/detail/callables.hpp>
#include <kindling/engine/detail/handler_table.hpp>
#include <kindling/engine/detail/metric_set.hpp>
#include <kindling/engine/detail/read_queue.hpp>
#include <kindling/engine/detail/tracked.hpp>
#include <kindling/engine/device/sync_guard.hpp>
#include <kindling/engine/distributed/process_group.hpp>
#include <kindling/engine/state.hpp>

namespace kindling {

namespace detail {
class SyncObserver;
/// Lets the engine's observers see a part of the step as an activity of its own.
void observe_work(const Engine& engine, const Activity& activity, c10::function_ref<void()> work);
}  // namespace detail

/// What a further `run` means once one has ended: a trainer goes on, an evaluator starts afresh.
enum class Role {
  /// A trainer if it tracks an optimizer, or was ever given `epochs` or `iterations`. The ready-made steps and Update
  /// settle it by themselves.
  inferred,
  trainer,
  evaluator,
};

struct EngineOptions {
  Role role = Role::inferred;
  /// With several ranks, a Loader gives each its share of every batch, and an Update averages the gradients.
  std::shared_ptr<ProcessGroup> group = std::make_shared<ProcessGroup>();
  /// Keeps a SyncGuard over the data source, the step, the metrics and the handlers.
  std::optional<SyncCheckOptions> check_sync{};
};

struct MetricOptions {
  /// By default the metric's own, which for most is the epoch.
  std::optional<Window> window{};
  /// Fields to read instead of those that the metric declares.
  std::vector<std::string> inputs{};
  /// Applied to those inputs.
  MetricTransform transform{};
  /// Whether it is among `metric_names()`, and so logged by default.
  bool listed = true;
};

/// Values to be read without waiting. They arrive in a LogRow, in this order and under these names.
struct ReadRequest {
  /// Metrics or published values. One that has seen nothing yet is left out.
  std::vector<std::string> metrics{};
  /// Fields of the step's output.
  std::vector<std::string> outputs{};
  NamedTensors tensors{};
  /// Put before the names of the engine's own metrics, and of the outputs.
  std::string metric_prefix{};
  std::string output_prefix{};
  /// Whether metrics are this rank's alone. If not, with several ranks, they are collective and the call waits.
  bool local = false;
};

/// Runs a step over data, and fires events to handlers. docs/engine.md gives the rules.
class Engine : public Borrowable {
 public:
  /// The step takes `const Batch&`, `Engine&`, both or nothing. It returns an Output, a
  /// tensor, a number or nothing. If it has a member `attach(Engine&)`, that is called once.
  template <class Step>
  explicit Engine(Step step, EngineOptions options = {}) : options_(std::move(options)) {
    const auto owned = std::make_shared<Step>(std::move(step));
    step_ = [owned](Engine& engine, const Batch& batch, Output& output) {
      detail::call_step(*owned, engine, batch, output);
    };
    if constexpr (requires { owned->attach(*this); }) owned->attach(*this);
    apply_options();
  }
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  // Running

  /// Runs over a Source, a `torch::data` loader, a range, or a function that returns an optional batch.
  template <class Data>
    requires(!std::same_as<std::remove_cvref_t<Data>, Limits>)
  const State& run(Data&& data, const Limits& limits = {}) {
    begin(limits);
    set_running(&adapters_.source_for(std::forward<Data>(data)));
    return state_;
  }
  /// Runs with no data: the step gets empty batches.
  const State& run(const Limits& limits);
  /// Makes the next run count epochs and iterations from zero, up to these limits. `global_step` runs on.
  void restart(const Limits& limits);

  /// Begins a run under the caller's own loop. With no limits it lasts until `finish()`.
  void start(const Limits& limits = {});
  /// One iteration on `batch`. Returns false once the run has ended or been interrupted.
  bool step(Batch batch = {});
  /// Completes the open epoch, if there is one.
  void end_epoch();
  /// Completes the open epoch and the run. It does nothing after the run has ended.
  void finish();

  // Stopping. Each takes effect when the current event has finished, and may be called from any thread. With several
  // ranks, a call on one of them stops all, at the end of an iteration or an epoch.

  /// Fires `terminated`, then `completed`.
  void terminate() noexcept { requests_ |= terminate_request; }
  /// The same, but saved state does not hold the request, so a resumed run goes on unless it is asked again.
  void terminate_for_now() noexcept { requests_ |= unsaved_terminate_request; }
  /// Fires `epoch_completed`, and goes on with the next epoch.
  void terminate_epoch() noexcept { requests_ |= terminate_epoch_request; }
  /// Fires `interrupted` and returns from `run`. The next `run` continues at that very place.
  void interrupt() noexcept { requests_ |= interrupt_request; }
  [[nodiscard]] bool interrupt_requested() const noexcept { return (requests_ & interrupt_request) != 0; }
  /// For an `exception_raised` handler: drops the batch or the firing that failed, and goes on with the run.
  void carry_on() noexcept { carry_on_ = true; }
  /// For a handler that an interrupt has cut short: this firing ends here, and the next run takes it up again from the
  /// evaluation stage.
  void postpone_event();

  // Handlers

  /// Calls `handler`, which takes `(Engine&)` or nothing, whenever `trigger` holds.
  template <class Function>
  Handle on(const Trigger& trigger, Function handler, HandlerOptions options = {}) {
    return add_handler(trigger, detail::as_handler(std::move(handler)), std::move(options));
  }
  /// Calls the object's `attach(Engine&)`, and if it is Stateful tracks it under its static `name`, or else its type's.
  /// The engine owns an rvalue and shares a `shared_ptr`. It borrows an lvalue, which must be Borrowable, and whose
  /// handlers lapse with it.
  template <class T>
  auto attach(T&& object);
  /// The attached objects of exactly this type, so that handlers can work together.
  template <class T>
  [[nodiscard]] std::vector<T*> attached() const;
  /// Runs an event's handlers now.
  C10_ALWAYS_INLINE void fire(const Event& event) {
    if (handlers_->count(event)) run_handlers(event, Stage::step);
  }
  /// Lets `observer` see each fetch, step, metric update and handler.
  Handle observe(std::shared_ptr<Observer> observer);

  // Metrics

  /// Updates `metric` after each step. Takes a Metric by value or by `shared_ptr`, and returns a share of it.
  template <class M>
  auto add_metric(std::string name, M metric, MetricOptions options = {}) {
    if constexpr (std::derived_from<M, Metric>) {
      return add_metric(std::move(name), std::make_shared<M>(std::move(metric)), std::move(options));
    } else {
      add_shared_metric(std::move(name), metric, std::move(options));
      return metric;
    }
  }
  /// A metric's value over all ranks, or the latest value published under that name. This waits for the device.
  [[nodiscard]] Value metric(std::string_view name);
  /// The same for this rank alone.
  [[nodiscard]] Value local_metric(std::string_view name);
  /// Asks for values without waiting. `receiver` gets them on this thread, stamped with the present iteration, after
  /// the first iteration at which they have arrived and at the latest before the run ends.
  void read_later(const ReadRequest& request, std::function<void(const LogRow&)> receiver);
  /// Waits for all that `read_later` has asked for, and delivers it.
  void finish_reads() { reads_.deliver_all(); }
  /// Offers a value under a name, stamped with the present iteration.
  void publish(std::string name, Value value, Goal goal = Goal::minimize) {
    values_.publish({std::move(name), std::move(value), state_.stamp(), goal});
  }
  /// Which way a metric or a published value gets better. Nothing if there is none of that name.
  [[nodiscard]] std::optional<Goal> goal_of(std::string_view name) const;
  [[nodiscard]] const std::vector<Published>& published() const noexcept { return values_.published; }
  [[nodiscard]] std::vector<std::string> metric_names() const;

  // State

  /// Makes `object` part of what `save` and `load` cover: a module, a Model, an optimizer, tensors, or anything
  /// Stateful. An lvalue that is no handle is borrowed.
  template <class T>
  void track(std::string name, T&& object) {
    add_tracked(std::move(name), detail::make_tracked(std::forward<T>(object)), /*automatic=*/false);
  }
  /// The same for steps and handlers: the name is only a proposal, and an object that is tracked already stays as it
  /// is.
  template <class T>
  void track_by_default(std::string name, T&& object) {
    add_tracked(std::move(name), detail::make_tracked(std::forward<T>(object)), /*automatic=*/true);
  }
  [[nodiscard]] std::vector<std::shared_ptr<torch::nn::Module>> tracked_modules() const { return tracked_.modules(); }
  [[nodiscard]] std::vector<std::pair<std::string, OptimizerRef>> tracked_optimizers() const {
    return tracked_.optimizers();
  }
  /// The tracked models' parameters and buffers. With several models, each name begins with its model's.
  [[nodiscard]] NamedTensors tracked_weights() const { return tracked_.weights(); }
  /// The whole run: counters, the event due, the data position, random generators, metrics and tracked objects.
  /// With several ranks it is collective, and holds the parts of them all.
  [[nodiscard]] StateDict save() const;
  /// Makes the next run, or one that is firing `started`, continue from `state`. If it throws, nothing has changed.
  void load(const StateDict& state);

  [[nodiscard]] const State& state() const noexcept { return state_; }
  [[nodiscard]] int64_t epoch() const noexcept { return state_.epoch; }
  [[nodiscard]] int64_t iteration() const noexcept { return state_.iteration; }
  [[nodiscard]] const Batch& batch() const noexcept { return state_.batch; }
  [[nodiscard]] const Output& output() const noexcept { return state_.output; }
  /// The event whose handlers are running, if any.
  [[nodiscard]] std::optional<Event> event() const noexcept {
    return event_ != nullptr ? std::optional(*event_) : std::nullopt;
  }
  /// During a run, if the data's length is known.
  [[nodiscard]] std::optional<int64_t> iterations_per_epoch() const;
  /// The iteration at which the limits will end the run, if that is known.
  [[nodiscard]] std::optional<int64_t> planned_iterations() const;
  [[nodiscard]] ProcessGroup& group() const noexcept { return *options_.group; }
  [[nodiscard]] Role role() const noexcept { return options_.role; }
  void set_role(Role role) noexcept { options_.role = role; }
  /// What the option `check_sync` has counted.
  [[nodiscard]] SyncCounts syncs() const;
  /// How the step is being run, as the step itself reports it.
  [[nodiscard]] const StepReport& step_report() const noexcept { return step_report_; }
  void set_step_report(StepReport report) { step_report_ = std::move(report); }

 private:
  friend void detail::observe_work(const Engine& engine, const Activity& activity, c10::function_ref<void()> work);
  friend detail::MetricSet& detail::metrics_of(Engine& engine) noexcept;

  // The next thing that the loop will do. Saved state holds these numbers, and those of the first two requests.
  enum class Due { epoch_started, batch_started, fetch, iteration_started, step, epoch_completed };
  enum class Doing { loop, fetch, step, handlers };
  static constexpr unsigned terminate_request = 1, terminate_epoch_request = 2, interrupt_request = 4,
                            unsaved_terminate_request = 8;

  struct Attachment {
    std::type_index type;
    std::string name;
    std::shared_ptr<void> object;
    std::optional<std::weak_ptr<void>> lifetime;
    std::vector<Handle> parts{};
  };

  // The loop, in engine_loop.cpp.
  void begin(const Limits& limits);
  void apply_limits();
  void set_running(Source* source);
  void drive();
  bool advance();
  unsigned take_requests();
  bool heed_requests(unsigned requests);
  bool fetch();
  void take_step();
  void fire_then(const Event& event, Due next);
  void end_run(Status status);
  bool recover();
  [[nodiscard]] bool holds_batch() const noexcept { return due_ == Due::iteration_started || due_ == Due::step; }
  [[nodiscard]] bool run_is_over() const;
  [[nodiscard]] bool epoch_is_over();
  [[nodiscard]] std::optional<int64_t> epoch_limit() const;
  [[nodiscard]] bool own_loop_is_running(const char* call) const;

  // Handlers and metrics, in engine.cpp.
  void apply_options();
  void require_untimed(std::string_view call) const;
  void run_handlers(const Event& event, Stage from);
  Handle add_handler(const Trigger& trigger, std::function<void(Engine&)> function, HandlerOptions options);
  Handle add_attachment(Attachment attachment, const std::function<void()>& attach);
  void add_shared_metric(std::string name, std::shared_ptr<Metric> metric, MetricOptions options);
  void add_tracked(std::string name, detail::Tracked tracked, bool automatic);
  void update_metrics();
  Handle guarded(std::function<void()> remover);

  // Saving and loading, in engine_state.cpp.
  void restore(const StateDict& loop);

  EngineOptions options_;
  State state_;
  std::function<void(Engine&, const Batch&, Output&)> step_;
  std::shared_ptr<detail::HandlerTable> handlers_ = std::make_shared<detail::HandlerTable>();
  std::vector<std::shared_ptr<Attachment>> attachments_;
  Attachment* attaching_ = nullptr;
  detail::Observers observers_;
  std::shared_ptr<detail::SyncObserver> sync_observer_;
  StepReport step_report_;
  detail::MetricSet values_;
  detail::ReadQueue reads_;
  detail::TrackedSet tracked_;

  detail::AdapterCache adapters_;
  Source* source_ = nullptr;
  std::optional<Batch> offered_;
  Position position_;
  Limits requested_limits_;

  Due due_ = Due::epoch_started;
  Doing doing_ = Doing::loop;
  const Event* event_ = nullptr;
  std::optional<Event> postponed_;
  std::atomic<unsigned> requests_ = 0;
  /// Whether the ranks step together. They then act on requests only where they agree on them.
  bool is_in_lockstep_ = false;
  bool agreement_due_ = false;
  bool start_due_ = true;
  bool refetch_due_ = false;
  bool finishing_ = false;
  bool driving_ = false;
  bool carry_on_ = false;
  bool in_timed_handler_ = false;
};

template <class T>
auto Engine::attach(T&& object) {
  using Plain = std::remove_cvref_t<T>;
  std::optional<std::weak_ptr<void>> lifetime;
  const auto shared = [&] {
    if constexpr (detail::SharedPointer<Plain>) {
      return std::forward<T>(object);
    } else if constexpr (std::is_lvalue_reference_v<T>) {
      static_assert(std::derived_from<Plain, Borrowable>,
                    "move the handler in, share it, or derive it from Borrowable");
      lifetime = object.lifetime();
      return std::shared_ptr<Plain>(std::shared_ptr<void>(), &object);
    } else {
      return std::make_shared<Plain>(std::forward<T>(object));
    }
  }();
  using Object = typename decltype(shared)::element_type;
  const std::string name = detail::attachment_name<Object>();
  Handle handle = add_attachment({typeid(Object), name, shared, lifetime}, [&] {
    shared->attach(*this);
    if constexpr (Stateful<Object>) track_by_default(name, *shared);
  });
  return Attached<Object>(std::move(handle), shared);
}

template <class T>
std::vector<T*> Engine::attached() const {
  std::vector<T*> found;
  for (const auto& attachment : attachments_) {
    const bool gone = attachment->lifetime && attachment->lifetime->expired();
    if (attachment->type == typeid(T) && !gone) found.push_back(static_cast<T*>(attachment->object.get()));
  }
  return found;
}

}  // namespace kindling
