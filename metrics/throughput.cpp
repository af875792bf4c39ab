#include <kindling/metrics/throughput.hpp>

#include <utility>

namespace kindling {

// With no inputs, its state is on the host.
void Throughput::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const auto now = std::chrono::steady_clock::now();
  const auto before = std::exchange(last_update_, now);
  double& seconds = *state[seconds_].data_ptr<double>();
  if (seconds < 0) {
    seconds = 0;
  } else if (before) {
    seconds += std::chrono::duration<double>(now - *before).count();
    state.add(samples_, inputs.samples);
  }
}

}  // namespace kindling
