#include <kindling/engine/detail/read_queue.hpp>

#include <algorithm>
#include <limits>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/device/sync_guard.hpp>

namespace kindling::detail {

void ReadQueue::push(Pending pending) {
  // Bounds the pinned memory. A GPU's own launch queue stops the host well before it is this far ahead.
  constexpr size_t most_in_flight = 1024;
  pending_.push_back(std::move(pending));
  if (pending_.size() > most_in_flight) deliver_first();
  deliver_ready();
}

void ReadQueue::deliver_ready() {
  const auto arrived = [](const Pending& pending) {
    return std::ranges::all_of(pending.metrics, [](const auto& read) { return read.snapshot.ready(); }) &&
           std::ranges::all_of(pending.tensors, &Readback::ready);
  };
  while (!pending_.empty() && arrived(pending_.front())) deliver_first();
}

void ReadQueue::deliver_all() {
  deliver_ready();
  if (pending_.empty()) return;
  const AllowSync deliberate;
  while (!pending_.empty()) deliver_first();
}

void ReadQueue::deliver_first() {
  const HostWork on_the_host;
  Pending pending = std::move(pending_.front());
  pending_.pop_front();
  for (const auto& [index, metric, snapshot] : pending.metrics) {
    try {
      pending.row.values[index].value = metric->compute(snapshot);
    } catch (const EmptyMetric&) {  // All samples so far were ignored, which the host could not know when it asked.
      pending.row.values[index].value = std::numeric_limits<double>::quiet_NaN();
    }
  }
  for (const Readback& readback : pending.tensors) {
    for (const auto& [name, tensor] : readback.get()) find_named(pending.row.values, name)->value = Value(tensor);
  }
  pending.receiver(pending.row);
}

}  // namespace kindling::detail
