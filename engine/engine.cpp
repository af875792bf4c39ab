#include <kindling/engine/engine.hpp>

#include <algorithm>
#include <map>

#include <c10/util/ScopeExit.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/detail/sync_observer.hpp>

namespace kindling {

Engine::~Engine() = default;

void Engine::apply_options() {
  if (!parts_.options.group) throw InputError("an engine needs a process group; the default is a group of one");
  if (!parts_.options.check_sync) return;
  sync_observer_ = std::make_shared<detail::SyncObserver>(*parts_.options.check_sync);
  observe(sync_observer_);
}

SyncCounts Engine::syncs() const { return sync_observer_ ? sync_observer_->counts() : SyncCounts(); }

detail::EngineParts& detail::parts_of(Engine& engine) noexcept { return engine.parts_; }
const detail::EngineParts& detail::parts_of(const Engine& engine) noexcept { return engine.parts_; }

Handle Engine::add_handler(const Trigger& trigger, std::function<void(Engine&)> function, HandlerOptions options) {
  detail::HandlerTable::Handler handler{std::move(function), std::move(options)};
  if (const auto* owner = parts_.attachments.current()) {
    if (handler.options.name.empty()) handler.options.name = owner->name;
    handler.owner = owner->object;
    handler.lifetime = owner->lifetime;
  }
  return parts_.attachments.note_addition(parts_.handlers->add(trigger, std::move(handler)));
}

Handle Engine::observe(std::shared_ptr<Observer> observer) {
  const Observer* identity = parts_.observers.emplace_back(std::move(observer)).get();
  return parts_.attachments.note_remover(
      [this, identity] { std::erase_if(parts_.observers, [&](const auto& each) { return each.get() == identity; }); });
}

void Engine::add_tracked(std::string name, detail::Tracked tracked, bool automatic) {
  tracked.name = std::move(name);
  tracked.automatic = automatic;
  // What a handler tracks may be a member of it. Models and optimizers are shared, or watched.
  const bool goes_with_handler = parts_.attachments.current() != nullptr && !tracked.model && !tracked.optimizer;
  if (goes_with_handler) tracked.lifetime = parts_.attachments.current()->lifetime;
  const void* identity = tracked.identity;
  if (parts_.tracked.add(std::move(tracked)) && goes_with_handler)
    parts_.attachments.note_remover([this, identity] { parts_.tracked.remove(identity); });
}

void Engine::add_shared_metric(std::string name, std::shared_ptr<Metric> metric, MetricOptions options) {
  if (!metric) throw InputError("the metric \"", name, "\" is a null pointer");
  if (!options.inputs.empty()) metric->set_inputs(std::move(options.inputs));
  if (options.transform) metric->set_transform(std::move(options.transform));
  const Window window = options.window.value_or(metric->window());
  const Metric* added = metric.get();
  parts_.values.add({std::move(name), std::move(metric), window, options.listed});
  if (parts_.attachments.current() == nullptr) return;
  // A handler's own metric goes when the handler does.
  parts_.attachments.note_remover([this, added] {
    std::erase_if(parts_.values.metrics, [&](const auto& entry) { return entry.metric.get() == added; });
  });
}

void Engine::require_untimed(std::string_view call) const {
  if (!loop_.is_in_timed_handler() || group().size() == 1) return;
  throw Error(std::string(call),
              " is collective, but the ranks' clocks differ, so a handler with a wall-clock filter would hang in it; ",
              "use local_metric() or count iterations");
}

Value Engine::metric(std::string_view name) {
  auto* entry = detail::find_named(parts_.values.metrics, name);
  if (entry == nullptr) return local_metric(name);
  parts_.values.note_read(*entry);
  require_untimed("metric()");
  return entry->metric->compute(group());
}

Value Engine::local_metric(std::string_view name) {
  if (const auto* entry = detail::find_named(parts_.values.metrics, name)) return entry->metric->compute();
  if (const auto* value = detail::find_named(parts_.values.published, name)) return value->value;
  parts_.values.throw_unknown(name);
}

std::optional<Goal> Engine::goal_of(std::string_view name) const {
  if (const auto* entry = detail::find_named(parts_.values.metrics, name)) return entry->metric->goal();
  if (const auto* value = detail::find_named(parts_.values.published, name)) return value->goal;
  return std::nullopt;
}

std::vector<std::string> Engine::metric_names() const {
  std::vector<std::string> names;
  for (const auto& entry : parts_.values.metrics) {
    if (entry.listed) names.push_back(entry.name);
  }
  return names;
}

void Engine::read_later(const ReadRequest& request, std::function<void(const LogRow&)> receiver) {
  std::string label(event() ? event()->name() : "");
  if (event() == epoch_completed) label = "epoch";
  if (event() == iteration_completed) label = "iteration";
  detail::ReadQueue::Pending pending{{std::move(label), parts_.state.stamp()}, std::move(receiver)};
  const auto add = [&values = pending.row.values](const std::string& name, Value value) {
    if (detail::find_named(values, name) != nullptr) throw InputError("\"", name, "\" is asked for twice in one read");
    values.push_back({name, std::move(value)});
    return values.size() - 1;
  };

  for (const std::string& name : request.metrics) {
    auto* entry = detail::find_named(parts_.values.metrics, name);
    if (entry != nullptr && !request.local) parts_.values.note_read(*entry);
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
    const Field& field = parts_.state.output.field(name);
    if (field.number) {
      add(request.output_prefix + name, *field.number);
    } else {
      add_tensor(request.output_prefix + name, field.tensor);
    }
  }
  for (const auto& [name, tensor] : request.tensors) add_tensor(name, tensor);
  for (const auto& [device, tensors] : by_device) pending.tensors.emplace_back(tensors);
  parts_.reads.push(std::move(pending));
}

}  // namespace kindling
