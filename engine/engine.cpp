#include <kindling/engine/engine.hpp>

#include <algorithm>
#include <map>

#include <c10/util/ScopeExit.h>

#include <kindling/engine/detail/names.hpp>
#include <kindling/engine/detail/sync_observer.hpp>

namespace kindling {

Engine::~Engine() = default;

void Engine::apply_options() {
  if (!options_.group) throw InputError("an engine needs a process group; the default is a group of one");
  if (!options_.check_sync) return;
  sync_observer_ = std::make_shared<detail::SyncObserver>(*options_.check_sync);
  observe(sync_observer_);
}

SyncCounts Engine::syncs() const { return sync_observer_ ? sync_observer_->counts() : SyncCounts(); }

detail::MetricSet& detail::metrics_of(Engine& engine) noexcept { return engine.values_; }

void detail::observe_work(const Engine& engine, const Activity& activity, c10::function_ref<void()> work) {
  observed(engine.observers_, engine, activity, work);
}

Handle Engine::guarded(std::function<void()> remover) {
  Handle handle([alive = lifetime(), remove = std::move(remover)] {
    if (!alive.expired()) remove();
  });
  if (attaching_ != nullptr) attaching_->parts.push_back(handle);
  return handle;
}

Handle Engine::add_handler(const Trigger& trigger, std::function<void(Engine&)> function, HandlerOptions options) {
  detail::HandlerTable::Handler handler{std::move(function), std::move(options)};
  if (attaching_ != nullptr) {
    if (handler.options.name.empty()) handler.options.name = attaching_->name;
    handler.owner = attaching_->object;
    handler.lifetime = attaching_->lifetime;
  }
  Handle handle = handlers_->add(trigger, std::move(handler));
  if (attaching_ != nullptr) attaching_->parts.push_back(handle);
  return handle;
}

Handle Engine::add_attachment(Attachment attachment, const std::function<void()>& attach) {
  if (!attachment.object) throw InputError("cannot attach a null pointer");
  for (const auto& other : attachments_) {
    const bool gone = other->lifetime && other->lifetime->expired();
    if (other->object == attachment.object && other->type == attachment.type && !gone) {
      throw InputError("this ", attachment.name, " is already attached to the engine");
    }
  }
  const auto added = attachments_.emplace_back(std::make_shared<Attachment>(std::move(attachment)));
  Handle handle = guarded([this, weak = std::weak_ptr(added)] {
    if (const auto target = weak.lock()) {
      std::erase(attachments_, target);
      for (const Handle& part : std::exchange(target->parts, {})) part.remove();
      tracked_.remove(target->object.get());
    }
  });
  const auto restore_outer = c10::make_scope_exit([this, outer = attaching_] { attaching_ = outer; });
  attaching_ = added.get();
  try {
    attach();
  } catch (...) {
    handle.remove();
    throw;
  }
  return handle;
}

Handle Engine::observe(std::shared_ptr<Observer> observer) {
  const Observer* identity = observers_.emplace_back(std::move(observer)).get();
  return guarded(
      [this, identity] { std::erase_if(observers_, [&](const auto& each) { return each.get() == identity; }); });
}

void Engine::add_tracked(std::string name, detail::Tracked tracked, bool automatic) {
  tracked.name = std::move(name);
  tracked.automatic = automatic;
  // What a handler tracks may be a member of it. Models and optimizers are shared, or watched.
  const bool goes_with_handler = attaching_ != nullptr && !tracked.model && !tracked.optimizer;
  if (goes_with_handler) tracked.lifetime = attaching_->lifetime;
  const void* identity = tracked.identity;
  if (tracked_.add(std::move(tracked)) && goes_with_handler) guarded([this, identity] { tracked_.remove(identity); });
}

void Engine::run_handlers(const Event& event, Stage from) {
  const auto restore_outer = c10::make_scope_exit([this, outer = event_, timed = in_timed_handler_] {
    event_ = outer;
    in_timed_handler_ = timed;
  });
  const bool outer_is_timed = in_timed_handler_;
  event_ = &event;
  handlers_->for_each_due(event, from, *this, [&](const detail::HandlerTable::Handler& handler) {
    in_timed_handler_ = outer_is_timed || handler.timed;
    detail::observed(observers_, *this, {Activity::Kind::handler, handler.options.name, event.name()},
                     [&] { handler.function(*this); });
    return postponed_ != event;
  });
}

void Engine::add_shared_metric(std::string name, std::shared_ptr<Metric> metric, MetricOptions options) {
  if (!metric) throw InputError("the metric \"", name, "\" is a null pointer");
  if (!options.inputs.empty()) metric->set_inputs(std::move(options.inputs));
  if (options.transform) metric->set_transform(std::move(options.transform));
  const Window window = options.window.value_or(metric->window());
  const Metric* added = metric.get();
  values_.add({std::move(name), std::move(metric), window, options.listed});
  if (attaching_ == nullptr) return;
  // A handler's own metric goes when the handler does.
  guarded([this, added] {
    std::erase_if(values_.metrics, [&](const auto& entry) { return entry.metric.get() == added; });
  });
}

void Engine::update_metrics() {
  if (state_.output.size() == 0 && group().size() > 1) return;  // This rank's share of the batch was empty.
  for (auto& entry : values_.metrics) {
    if (std::exchange(entry.updated_by_step, false)) continue;
    detail::observed(observers_, *this, {Activity::Kind::metric, entry.name},
                     [&] { entry.metric->update(state_.output, state_.batch); });
  }
}

void Engine::require_untimed(std::string_view call) const {
  if (!in_timed_handler_ || group().size() == 1) return;
  throw Error(std::string(call),
              " is collective, but the ranks' clocks differ, so a handler with a wall-clock filter would hang in it; ",
              "use local_metric() or count iterations");
}

Value Engine::metric(std::string_view name) {
  auto* entry = detail::find_named(values_.metrics, name);
  if (entry == nullptr) return local_metric(name);
  values_.note_read(*entry);
  require_untimed("metric()");
  return entry->metric->compute(group());
}

Value Engine::local_metric(std::string_view name) {
  if (const auto* entry = detail::find_named(values_.metrics, name)) return entry->metric->compute();
  if (const auto* value = detail::find_named(values_.published, name)) return value->value;
  values_.throw_unknown(name);
}

std::optional<Goal> Engine::goal_of(std::string_view name) const {
  if (const auto* entry = detail::find_named(values_.metrics, name)) return entry->metric->goal();
  if (const auto* value = detail::find_named(values_.published, name)) return value->goal;
  return std::nullopt;
}

std::vector<std::string> Engine::metric_names() const {
  std::vector<std::string> names;
  for (const auto& entry : values_.metrics) {
    if (entry.listed) names.push_back(entry.name);
  }
  return names;
}

void Engine::read_later(const ReadRequest& request, std::function<void(const LogRow&)> receiver) {
  std::string label(event_ ? event_->name() : "");
  if (event() == epoch_completed) label = "epoch";
  if (event() == iteration_completed) label = "iteration";
  detail::ReadQueue::Pending pending{{std::move(label), state_.stamp()}, std::move(receiver)};
  const auto add = [&values = pending.row.values](const std::string& name, Value value) {
    if (detail::find_named(values, name) != nullptr) throw InputError("\"", name, "\" is asked for twice in one read");
    values.push_back({name, std::move(value)});
    return values.size() - 1;
  };

  for (const std::string& name : request.metrics) {
    auto* entry = detail::find_named(values_.metrics, name);
    if (entry != nullptr && !request.local) values_.note_read(*entry);
    if (entry == nullptr) {
      add(name, local_metric(name));
    } else if (!request.local && group().size() > 1) {
      try {
        add(request.metric_prefix + name, metric(name));
      } catch (const EmptyMetric&) {  // NOLINT(bugprone-empty-catch): it is left out, as on one rank.
      }
    } else if (!entry->metric->empty()) {
      pending.metrics.push_back({add(request.metric_prefix + name, 0), entry->metric, entry->metric->snapshot()});
    }
  }

  std::map<std::string, NamedTensors> by_device;
  const auto add_tensor = [&](const std::string& name, const at::Tensor& tensor) {
    add(name, 0);
    by_device[tensor.device().str()].add(name, tensor);
  };
  for (const std::string& name : request.outputs) {
    const Field& field = state_.output.field(name);
    if (field.number) {
      add(request.output_prefix + name, *field.number);
    } else {
      add_tensor(request.output_prefix + name, field.tensor);
    }
  }
  for (const auto& [name, tensor] : request.tensors) add_tensor(name, tensor);
  for (const auto& [device, tensors] : by_device) pending.tensors.emplace_back(tensors);
  reads_.push(std::move(pending));
}

}  // namespace kindling
