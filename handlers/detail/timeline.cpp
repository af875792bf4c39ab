#include <kindling/handlers/detail/timeline.hpp>

#include <algorithm>
#include <utility>

#include <kindling/engine/device/detail/streams.hpp>
#include <kindling/engine/device/sync_guard.hpp>

namespace kindling::detail {

Timeline::Timeline(c10::Device device, std::function<double()> clock, std::function<void(const Interval&)> receiver)
    : device_(device), clock_(std::move(clock)), receiver_(std::move(receiver)) {}

bool Timeline::prepare() {
  constexpr size_t most_pending = 8192;
  if (device_.is_cpu()) return true;
  stream_ = current_stream(device_);
  deliver_ready();
  return pending_.size() < most_pending;
}

void Timeline::cut(std::optional<size_t> owner) {
  // Another stream may be capturing a graph, and then no event may be asked about.
  if (stream_ && current_stream(device_) != *stream_) return;
  const double now = clock_();
  if (!origin_) origin_ = now;
  Cut next{owner, now - *origin_};
  if (!stream_) return deliver(std::move(next));

  deliver_ready();
  next.caught_up = pending_.empty();
  constexpr c10::EventFlag with_timing{1};  // BACKEND_DEFAULT in LibTorch 2.10, and TIMING in 2.16.
  if (spare_events_.empty()) spare_events_.emplace_back(device_.type(), with_timing);
  next.event.emplace(std::move(spare_events_.back()));
  spare_events_.pop_back();
  next.event->record(*stream_);
  pending_.push_back(std::move(next));
}

void Timeline::finish() {
  if (pending_.empty()) return;
  const AllowSync deliberate;
  for (deliver_ready(); !pending_.empty(); deliver_ready()) pending_.front().event->synchronize();
}

void Timeline::deliver_ready() {
  while (!pending_.empty() && pending_.front().event->query()) {
    Cut next = std::move(pending_.front());
    pending_.pop_front();
    deliver(std::move(next));
  }
}

void Timeline::deliver(Cut next) {
  if (last_) {
    const Span host{last_->host, next.host - last_->host};
    Span device = host;
    if (next.event) {
      device = {device_time_, std::max(0.0, last_->event->elapsedTime(*next.event) / 1e3)};
      // The clocks have no common zero, but the device cannot pass a cut before the host has made it.
      device_time_ = std::max(device_time_ + device.seconds, next.host);
      spare_events_.push_back(std::move(*last_->event));
    }
    if (next.owner) receiver_({*next.owner, host, device, next.caught_up});
  }
  last_ = std::move(next);
}

}  // namespace kindling::detail
