#include <kindling/handlers/lr_finder.hpp>

#include <algorithm>
#include <cmath>

#include <kindling/engine/base/detail/require.hpp>
#include <kindling/engine/update/schedule.hpp>
#include <kindling/handlers/checkpoint.hpp>
#include <kindling/handlers/detail/log_channel.hpp>
#include <kindling/handlers/nan_guard.hpp>

namespace kindling {
namespace {

// Over a few points on each side, since one batch's loss is mostly noise.
std::optional<double> steepest_rate(const LrSearch& search) {
  const auto& losses = search.losses;
  const int64_t lowest = std::ranges::min_element(losses) - losses.begin();
  const int64_t reach = std::max<int64_t>(1, std::ssize(losses) / 20);
  std::optional<double> rate;
  double steepest = 0;
  for (int64_t i = reach; i + reach <= lowest; ++i) {
    const double fall = losses[i - reach] - losses[i + reach];
    if (fall <= steepest) continue;
    steepest = fall;
    rate = search.rates[i];
  }
  return rate;
}

void check_search(const Engine& engine, const LrSearchOptions& options) {
  detail::require_positive("start", options.start);
  detail::require_positive("end - start", options.end - options.start);
  detail::require_at_least("iterations", options.iterations, 2);
  detail::require_fraction("decay", options.decay);
  detail::require_positive("divergence", options.divergence);
  if (engine.tracked_weights().empty()) throw InputError("find_lr needs the engine to track the model, to put it back");
  if (!engine.attached<Schedule>().empty() || !engine.attached<Checkpoint>().empty() ||
      !engine.attached<detail::LogChannel>().empty()) {
    throw InputError("call find_lr before you attach a schedule, a logger or a checkpoint");
  }
}

}  // namespace

LrSearch detail::find_lr(Engine& engine, Optimizer& optimizer, Source& data, const LrSearchOptions& options) {
  check_search(engine, options);
  const StateDict run = engine.save();
  const StateDict optimizer_state = optimizer.save();
  const auto put_back = [&] {
    engine.load(run);
    optimizer.load(optimizer_state);
  };
  const auto rate_at = [&](int64_t iteration) {
    const double share = static_cast<double>(iteration - 1) / static_cast<double>(options.iterations - 1);
    return options.start * std::pow(options.end / options.start, share);
  };

  LrSearch search;
  double sum = 0;
  const ScopedHandle sets = engine.on(iteration_started, [&](Engine& e) { optimizer.set_lr(rate_at(e.iteration())); });
  const ScopedHandle reads = engine.on(iteration_completed, [&](Engine& e) {
    const AllowSync deliberate;
    sum = std::lerp(e.output()[options.field].to(at::kDouble).mean().item<double>(), sum, options.decay);
    const double loss = sum / (1 - std::pow(options.decay, e.iteration()));
    if (!std::isfinite(loss)) return e.interrupt();
    search.rates.push_back(rate_at(e.iteration()));
    search.losses.push_back(loss);
    const double lowest = std::ranges::min(search.losses);
    if (loss - lowest > options.divergence * std::abs(lowest)) e.interrupt();
  });
  try {
    engine.restart({.iterations = options.iterations, .epoch_length = options.iterations + 1});
    engine.run(data);
  } catch (const Diverged&) {  // NOLINT(bugprone-empty-catch): that is how a search may end.
  } catch (...) {
    put_back();
    throw;
  }
  put_back();
  search.suggestion = steepest_rate(search);
  return search;
}

}  // namespace kindling
