#include <kindling/handlers/detail/chrome_trace.hpp>

#include <nlohmann/json.hpp>

namespace kindling::detail {

void ChromeTrace::add(const Timeline::Interval& interval) {
  constexpr size_t most_spans = 100'000;
  const size_t tracks = device_.is_cpu() ? 1 : 2;
  if (intervals_.size() * tracks < most_spans) intervals_.push_back(interval);
}

std::string ChromeTrace::json(const std::vector<ProfileRow>& rows) const {
  constexpr int host_track = 1;
  constexpr int device_track = 2;
  // One event at a time, since a tree of them all would take many times the memory of its text.
  std::string events;
  const auto append = [&](int track, nlohmann::ordered_json event) {
    event["pid"] = 1;
    event["tid"] = track;
    events += events.empty() ? "\n" : ",\n";
    events += event.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
  };
  const auto name_track = [&](int track, const std::string& name) {
    append(track, {{"name", "thread_name"}, {"ph", "M"}, {"args", {{"name", name}}}});
  };
  const auto add_span = [&](int track, const std::string& name, const Timeline::Span& span) {
    append(track, {{"name", name}, {"ph", "X"}, {"ts", span.start * 1e6}, {"dur", span.seconds * 1e6}});
  };

  name_track(host_track, "host");
  if (!device_.is_cpu()) name_track(device_track, device_.str());
  for (const Timeline::Interval& interval : intervals_) {
    add_span(host_track, rows.at(interval.owner).name, interval.host);
    if (!device_.is_cpu()) add_span(device_track, rows.at(interval.owner).name, interval.device);
  }
  return "{\"traceEvents\":[" + events + "\n]}\n";
}

}  // namespace kindling::detail
