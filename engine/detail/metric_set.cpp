#include <kindling/engine/detail/metric_set.hpp>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/detail/tracked.hpp>

namespace kindling::detail {

void MetricSet::add(Entry entry) {
  if (find_named(metrics, entry.name) != nullptr || find_named(published, entry.name) != nullptr) {
    throw InputError("the engine already has a metric \"", entry.name, "\"");
  }
  metrics.push_back(std::move(entry));
}

void MetricSet::publish(Published value) {
  if (find_named(metrics, value.name) != nullptr) {
    throw InputError("cannot publish \"", value.name, "\": the engine has a metric of that name");
  }
  if (Published* existing = find_named(published, value.name)) {
    *existing = std::move(value);
  } else {
    published.push_back(std::move(value));
  }
}

void MetricSet::reset(Window ending) {
  for (const Entry& entry : metrics) {
    if (ending == Window::run || entry.window == ending) entry.metric->reset();
  }
  if (ending == Window::run) published.clear();
}

void MetricSet::reset_those_read() {
  for (Entry& entry : metrics) {
    if (std::exchange(entry.was_read, false)) entry.metric->reset();
  }
  has_reads = false;
}

void MetricSet::throw_unknown(std::string_view name) const {
  auto known = names_of(metrics);
  for (const Published& value : published) known.push_back(value.name);
  throw InputError("the engine has no metric \"", name, "\", and nothing was published under that name; ",
                   suggest(name, known));
}

StateDict MetricSet::save() const {
  StateDict state;
  for (const Entry& entry : metrics) {
    state.nest("metrics/" + as_key(entry.name), entry.metric->save());
    if (entry.was_read) state.set("read/" + as_key(entry.name), true);
  }
  state.set("published", static_cast<int64_t>(published.size()));
  for (size_t i = 0; i < published.size(); ++i) {
    const auto& [name, value, stamp, goal] = published[i];
    StateDict item = stamp.save();
    item.set("name", name);
    item.set("maximizes", goal == Goal::maximize);
    item.set("value", value.tensor());
    state.nest(c10::str("published/", i), item);
  }
  return state;
}

void MetricSet::load(const StateDict& state) {
  for (Entry& entry : metrics) {
    entry.was_read = state.contains("read/" + as_key(entry.name));
    has_reads |= entry.was_read;
    try {
      entry.metric->load(state.child("metrics/" + as_key(entry.name)));
    } catch (const InputError& error) {
      throw InputError("cannot load the metric \"", entry.name, "\": ", error.what());
    }
  }
  published.clear();
  for (int64_t i = 0; i < state.integer("published"); ++i) {
    const StateDict item = state.child(c10::str("published/", i));
    Stamp stamp;
    stamp.load(item);
    publish({item.text("name"), Value(item.tensor("value")), stamp,
             item.flag("maximizes") ? Goal::maximize : Goal::minimize});
  }
}

void MetricSet::merge(const StateDict& state) const {
  for (const Entry& entry : metrics) entry.metric->merge(state.child("metrics/" + as_key(entry.name)));
}

}  // namespace kindling::detail
