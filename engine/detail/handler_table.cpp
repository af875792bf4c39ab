#include <kindling/engine/detail/handler_table.hpp>

#include <algorithm>

namespace kindling::detail {

HandlerTable::HandlerTable() {
  for (size_t id = 0; id < BuiltInEvents::names.size(); ++id) add_slot(BuiltInEvents::at(id));
}

Handle HandlerTable::add(const Trigger& trigger, Handler handler) {
  ++added_;
  if (handler.options.name.empty()) handler.options.name = c10::str('#', added_);
  const auto added = std::make_shared<Handler>(std::move(handler));
  for (const Filter& filter : trigger.filters()) {
    const auto& current = slot(filter.event).entries;
    auto entries = current ? *current : std::vector<Entry>();
    auto entry = std::ranges::find(entries, added, &Entry::handler);
    if (entry == entries.end()) {
      const auto later = [&](const Entry& other) { return other.handler->options.stage > added->options.stage; };
      entry = entries.insert(std::ranges::find_if(entries, later), {added});
    }
    entry->any_of.push_back(std::make_shared<Condition>(Condition{filter}));
    added->timed |= filter.period.has_value();
    entry->filtered &= filter.every > 1 || filter.after > 0 || filter.before < Filter{filter.event}.before ||
                       filter.period || !filter.predicates.empty();
    replace(slot(filter.event), std::move(entries));
  }
  return Handle([table = weak_from_this(), weak = std::weak_ptr(added)] {
    const auto owner = table.lock();
    const auto target = weak.lock();
    if (owner && target) owner->remove(*target);
  });
}

void HandlerTable::add_slot(const Event& event) {
  slots_.resize(std::max(slots_.size(), event.id() + 1));
  slots_[event.id()].name = event.name();
}

void HandlerTable::replace(Slot& slot, std::vector<Entry> entries) {
  auto old = std::exchange(slot.entries,
                           entries.empty() ? nullptr : std::make_unique<const std::vector<Entry>>(std::move(entries)));
  if (firings_under_way_ > 0) replaced_.push_back(std::move(old));
}

void HandlerTable::remove(Handler& handler) {
  handler.removed = true;
  for (Slot& each : slots_) {
    if (!each.entries) continue;
    auto entries = *each.entries;
    if (std::erase_if(entries, [](const Entry& entry) { return entry.handler->removed; }) == 0) continue;
    replace(each, std::move(entries));
  }
}

bool HandlerTable::passes(const Entry& entry, int64_t firing, Engine& engine, bool again) {
  return std::ranges::any_of(entry.any_of, [&](const std::shared_ptr<Condition>& condition) {
    const Filter& filter = condition->filter;
    if (filter.period && !condition->last_run) condition->last_run = std::chrono::steady_clock::now();
    if (firing <= filter.after || firing >= filter.before || firing % filter.every != 0) return false;
    if (filter.period && !again && std::chrono::steady_clock::now() - *condition->last_run < *filter.period)
      return false;
    if (!std::ranges::all_of(filter.predicates, [&](const auto& holds) { return holds(engine); })) return false;
    if (filter.period) condition->last_run = std::chrono::steady_clock::now();
    return true;
  });
}

void HandlerTable::reset_counts() {
  for (size_t id = epoch_started.id(); id < slots_.size(); ++id) slots_[id].firings = 0;
}

StateDict HandlerTable::save() const {
  StateDict state;
  for (size_t id = epoch_started.id(); id < slots_.size(); ++id) {
    if (slots_[id].firings > 0) state.set(std::string(slots_[id].name), slots_[id].firings);
  }
  return state;
}

void HandlerTable::load(const StateDict& state) {
  reset_counts();
  for (const auto& item : state.values()) slot(Event(item.first)).firings = state.integer(item.first);
}

}  // namespace kindling::detail
