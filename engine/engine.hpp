#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <kindling/engine/detail/callables.hpp>
#include <kindling/engine/detail/run_loop.hpp>

namespace kindling {

namespace detail {
class SyncObserver;
}

/// Runs a step over data, and fires events to handlers. docs/engine.md gives the rules.
class Engine : public Borrowable {
 public:
  /// The step takes `const Batch&`, `Engine&`, both or nothing. It returns an Output, a
  /// tensor, a number or nothing. If it has a member `attach(Engine&)`, that is called once.
  template <class Step>
  explicit Engine(Step step, EngineOptions options = {}) : parts_(std::move(options)) {
    const auto owned = std::make_shared<Step>(std::move(step));
    parts_.step = [owned](Engine& engine, const Batch& batch, Output& output) {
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
    loop_.prepare(limits);
    loop_.run(&parts_.adapters.source_for(std::forward<Data>(data)));
    return parts_.state;
  }
  /// Runs with no data: the step gets empty batches.
  const State& run(const Limits& limits) {
    loop_.prepare(limits);
    loop_.run_without_data();
    return parts_.state;
  }
  /// Makes the next run count epochs and iterations from zero, up to these limits. `global_step` keeps counting.
  void restart(const Limits& limits) { loop_.restart(limits); }

  /// Begins a run under the caller's own loop. With no limits it lasts until `finish()`.
  void start(const Limits& limits = {}) {
    loop_.prepare(limits);
    loop_.run(nullptr);
  }
  /// One iteration on `batch`. Returns false once the run has ended or been interrupted.
  bool step(Batch batch = {}) { return loop_.step(std::move(batch)); }
  /// Completes the open epoch, if there is one.
  void end_epoch() { loop_.end_epoch(); }
  /// Completes the open epoch and the run. It does nothing after the run has ended.
  void finish() { loop_.finish(); }

  // Stopping. Each takes effect when the current event has finished, and may be called from any thread. With several
  // ranks, a call on one of them stops all, at the end of an iteration or an epoch.

  /// Fires `terminated`, then `completed`.
  void terminate() noexcept { loop_.request(detail::RunLoop::terminate_request); }
  /// Like `terminate`, but saved state does not record the request, so a resumed run continues.
  void terminate_for_now() noexcept { loop_.request(detail::RunLoop::unsaved_terminate_request); }
  /// Fires `epoch_completed`, and goes on with the next epoch.
  void terminate_epoch() noexcept { loop_.request(detail::RunLoop::terminate_epoch_request); }
  /// Fires `interrupted` and returns from `run`. The next `run` continues at that very place.
  void interrupt() noexcept { loop_.request(detail::RunLoop::interrupt_request); }
  [[nodiscard]] bool interrupt_requested() const noexcept {
    return loop_.is_requested(detail::RunLoop::interrupt_request);
  }
  /// For an `exception_raised` handler: drops the batch or the firing that failed, and goes on with the run.
  void carry_on() noexcept { loop_.carry_on(); }
  /// For a handler that an interrupt has cut short: ends this firing, and makes the next run fire the event again from
  /// the evaluation stage on.
  void postpone_event() { loop_.postpone_event(); }

  // Handlers

  /// Calls `handler`, which takes `(Engine&)` or nothing, whenever `trigger` holds.
  template <class Function>
  Handle on(const Trigger& trigger, Function handler, HandlerOptions options = {}) {
    return add_handler(trigger, detail::as_handler(std::move(handler)), std::move(options));
  }
  /// Calls the object's `attach(Engine&)`. A Stateful object is also tracked, under its static `name` or else its
  /// type's name. The engine owns an rvalue and shares a `shared_ptr`. It borrows an lvalue, which must be Borrowable,
  /// and whose handlers are removed when it is destroyed.
  template <class T>
  auto attach(T&& object);
  /// The attached objects of exactly this type, so that handlers can work together.
  template <class T>
  [[nodiscard]] std::vector<T*> attached() const {
    return parts_.attachments.of_type<T>();
  }
  /// Runs an event's handlers now.
  void fire(const Event& event) { loop_.fire(event); }
  /// Lets `observer` see each fetch, step, metric update and handler.
  Handle observe(std::shared_ptr<Observer> observer);

  // Metrics

  /// Updates `metric` after each step. Takes a Metric by value or by `shared_ptr`, and returns a shared pointer to it.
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
  /// Requests values without waiting. `receiver` gets them on this thread, stamped with the iteration of the request.
  /// It is called after the first iteration by which they have arrived, and at the latest before the run ends.
  void read_later(const ReadRequest& request, std::function<void(const LogRow&)> receiver);
  /// Waits for all that `read_later` has asked for, and delivers it.
  void finish_reads() { parts_.reads.deliver_all(); }
  /// Stores a value under a name for `metric`, monitors and loggers, stamped with the current iteration.
  void publish(std::string name, Value value, Goal goal = Goal::minimize) {
    parts_.values.publish({std::move(name), std::move(value), parts_.state.stamp(), goal});
  }
  /// Whether a metric or a published value is better when higher or lower. Nullopt if there is none of that name.
  [[nodiscard]] std::optional<Goal> goal_of(std::string_view name) const;
  [[nodiscard]] const std::vector<Published>& published() const noexcept { return parts_.values.published; }
  [[nodiscard]] std::vector<std::string> metric_names() const;

  // State

  /// Makes `object` part of what `save` and `load` cover: a module, a Model, an optimizer, tensors, or anything
  /// Stateful. An lvalue is borrowed, unless it is a handle that shares ownership.
  template <class T>
  void track(std::string name, T&& object) {
    add_tracked(std::move(name), detail::make_tracked(std::forward<T>(object)), /*automatic=*/false);
  }
  /// Like `track`, for steps and handlers: the name is only a proposal, and an object that is already tracked stays as
  /// it is.
  template <class T>
  void track_by_default(std::string name, T&& object) {
    add_tracked(std::move(name), detail::make_tracked(std::forward<T>(object)), /*automatic=*/true);
  }
  [[nodiscard]] std::vector<std::shared_ptr<torch::nn::Module>> tracked_modules() const {
    return parts_.tracked.modules();
  }
  [[nodiscard]] std::vector<std::pair<std::string, OptimizerRef>> tracked_optimizers() const {
    return parts_.tracked.optimizers();
  }
  /// The tracked models' parameters and buffers. With several models, each name begins with its model's.
  [[nodiscard]] NamedTensors tracked_weights() const { return parts_.tracked.weights(); }
  /// The state of the whole run: counters, the next event, the data position, random generators, metrics and tracked
  /// objects. With several ranks, every rank must call it, and the result holds the state of all ranks.
  [[nodiscard]] StateDict save() const;
  /// Makes the next run, or one that is firing `started`, continue from `state`. If it throws, nothing has changed.
  void load(const StateDict& state);

  [[nodiscard]] const State& state() const noexcept { return parts_.state; }
  [[nodiscard]] int64_t epoch() const noexcept { return parts_.state.epoch; }
  [[nodiscard]] int64_t iteration() const noexcept { return parts_.state.iteration; }
  [[nodiscard]] const Batch& batch() const noexcept { return parts_.state.batch; }
  [[nodiscard]] const Output& output() const noexcept { return parts_.state.output; }
  /// The event whose handlers are running, if any.
  [[nodiscard]] std::optional<Event> event() const noexcept { return loop_.event(); }
  /// During a run, if the data's length is known.
  [[nodiscard]] std::optional<int64_t> iterations_per_epoch() const { return loop_.iterations_per_epoch(); }
  /// The iteration at which the limits will end the run, if that is known.
  [[nodiscard]] std::optional<int64_t> planned_iterations() const { return loop_.planned_iterations(); }
  [[nodiscard]] ProcessGroup& group() const noexcept { return *parts_.options.group; }
  [[nodiscard]] Role role() const noexcept { return parts_.options.role; }
  void set_role(Role role) noexcept { parts_.options.role = role; }
  /// What the option `check_sync` has counted.
  [[nodiscard]] SyncCounts syncs() const;
  /// How the step is being run, as the step itself reports it.
  [[nodiscard]] const StepReport& step_report() const noexcept { return parts_.step_report; }
  void set_step_report(StepReport report) { parts_.step_report = std::move(report); }

 private:
  friend detail::EngineParts& detail::parts_of(Engine& engine) noexcept;
  friend const detail::EngineParts& detail::parts_of(const Engine& engine) noexcept;

  void apply_options();
  void require_untimed(std::string_view call) const;
  Handle add_handler(const Trigger& trigger, std::function<void(Engine&)> function, HandlerOptions options);
  void add_shared_metric(std::string name, std::shared_ptr<Metric> metric, MetricOptions options);
  void add_tracked(std::string name, detail::Tracked tracked, bool automatic);

  detail::EngineParts parts_;
  detail::RunLoop loop_{*this, parts_};
  std::shared_ptr<detail::SyncObserver> sync_observer_;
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
  const auto attach_object = [&] {
    shared->attach(*this);
    if constexpr (Stateful<Object>) {
      detail::Tracked tracked = detail::make_tracked(*shared);
      tracked.is_named_by_type = !detail::HasStaticName<Object>;
      add_tracked(name, std::move(tracked), /*automatic=*/true);
    }
  };
  Handle handle = parts_.attachments.add({typeid(Object), name, shared, lifetime}, attach_object,
                                         [this, identity = shared.get()] { parts_.tracked.remove(identity); });
  return Attached<Object>(std::move(handle), shared);
}

}  // namespace kindling
