#include <kindling/engine/events.hpp>

#include <algorithm>
#include <deque>
#include <mutex>
#include <numeric>
#include <string>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {

Event::Event(std::string_view name) {
  static std::mutex mutex;
  static std::deque<std::string> names(detail::BuiltInEvents::names.begin(), detail::BuiltInEvents::names.end());
  if (name.empty()) throw InputError("an event needs a name");
  const std::scoped_lock lock(mutex);
  id_ = std::ranges::find(names, name) - names.begin();
  if (id_ == names.size()) names.emplace_back(name);
  name_ = names[id_];
}

Trigger Event::every(int64_t count) const { return Trigger(*this).every(count); }
Trigger Event::every(std::chrono::duration<double> period) const { return Trigger(*this).every(period); }
Trigger Event::once(int64_t count) const { return Trigger(*this).once(count); }
Trigger Event::after(int64_t count) const { return Trigger(*this).after(count); }
Trigger Event::before(int64_t count) const { return Trigger(*this).before(count); }
Trigger Event::when(std::function<bool(Engine&)> predicate) const { return Trigger(*this).when(std::move(predicate)); }

Trigger Trigger::narrowed(const std::function<void(detail::Filter&)>& change) const {
  Trigger result = *this;
  std::ranges::for_each(result.filters_, change);
  return result;
}

Trigger Trigger::every(int64_t count) const {
  detail::require_at_least("the count of every()", count, 1);
  return narrowed([&](detail::Filter& filter) { filter.every = std::lcm(filter.every, count); });
}

Trigger Trigger::every(std::chrono::duration<double> period) const {
  if (!(period.count() >= 0)) throw InputError("every(", period.count(), " s): the period must not be negative");
  return narrowed([&](detail::Filter& filter) { filter.period = std::max(filter.period.value_or(period), period); });
}

Trigger Trigger::once(int64_t count) const {
  detail::require_at_least("the count of once()", count, 1);
  return after(count - 1).before(count + 1);
}

Trigger Trigger::after(int64_t count) const {
  detail::require_at_least("the count of after()", count, 0);
  return narrowed([&](detail::Filter& filter) { filter.after = std::max(filter.after, count); });
}

Trigger Trigger::before(int64_t count) const {
  detail::require_at_least("the count of before()", count, 1);
  return narrowed([&](detail::Filter& filter) { filter.before = std::min(filter.before, count); });
}

Trigger Trigger::when(std::function<bool(Engine&)> predicate) const {
  return narrowed([&](detail::Filter& filter) { filter.predicates.push_back(predicate); });
}

Trigger operator|(Trigger left, const Trigger& right) {
  left.filters_.insert(left.filters_.end(), right.filters_.begin(), right.filters_.end());
  return left;
}

}  // namespace kindling
