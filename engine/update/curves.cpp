#include <kindling/engine/update/curves.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling::schedule {
namespace {

double known_length(const Point& at) {
  if (at.length < 1) {
    throw InputError("this schedule must know how long the run is: give it a length, or give the run the limit ",
                     "iterations, or epochs over data of known size");
  }
  return static_cast<double>(at.length);
}

// From 0 to 1, where it stays if the run goes on past the schedule's end.
double share_done(const Point& at) { return std::min(1.0, static_cast<double>(at.position) / known_length(at)); }

double cosine_between(double from, double to, double share) {
  return to + (from - to) * (1 + std::cos(std::numbers::pi * share)) / 2;
}

double decayed(const Point& at, double gamma, int64_t times) {
  detail::require_not_negative("gamma", gamma);
  return at.base_lr * std::pow(gamma, times);
}

}  // namespace

double Linear::operator()(const Point& at) const {
  detail::require_not_negative("end_factor", end_factor);
  return at.base_lr * std::lerp(1.0, end_factor, share_done(at));
}

double Step::operator()(const Point& at) const {
  detail::require_at_least("period", period, 1);
  return decayed(at, gamma, at.position / period);
}

double MultiStep::operator()(const Point& at) const {
  return decayed(at, gamma, std::ranges::count_if(milestones, [&](int64_t each) { return each <= at.position; }));
}

double Exponential::operator()(const Point& at) const { return decayed(at, gamma, at.position); }

double Cosine::operator()(const Point& at) const {
  detail::require_not_negative("min_lr", min_lr);
  return cosine_between(at.base_lr, min_lr, share_done(at));
}

double Restarts::operator()(const Point& at) const {
  detail::require_at_least("period", period, 1);
  detail::require_at_least("multiplier", multiplier, 1);
  auto length = static_cast<double>(period);
  auto within = static_cast<double>(multiplier == 1 ? at.position % period : at.position);
  while (within >= length) {
    within -= length;
    length *= static_cast<double>(multiplier);
  }
  return cosine_between(at.base_lr, min_lr, within / length);
}

double OneCycle::operator()(const Point& at) const {
  detail::require_fraction("rise", rise);
  detail::require_positive("start_divisor", start_divisor);
  detail::require_positive("end_divisor", end_divisor);
  const double last = known_length(at) - 1;
  const double peak = rise * known_length(at) - 1;
  const double position = std::min(static_cast<double>(at.position), last);
  const double start = at.base_lr / start_divisor;
  if (position < peak) return cosine_between(start, at.base_lr, position / peak);
  return cosine_between(at.base_lr, start / end_divisor, (position - peak) / (last - peak));
}

double Piecewise::operator()(const Point& at) const {
  const auto position_of = &std::pair<int64_t, double>::first;
  if (points.empty() || std::ranges::adjacent_find(points, std::greater_equal(), position_of) != points.end())
    throw InputError("a Piecewise curve needs points, at rising positions");
  const auto next = std::ranges::upper_bound(points, at.position, {}, position_of);
  if (next == points.begin() || next == points.end())
    return at.base_lr * (next == points.end() ? next - 1 : next)->second;
  const auto [from, value] = *(next - 1);
  const double share = static_cast<double>(at.position - from) / static_cast<double>(next->first - from);
  return at.base_lr * std::lerp(value, next->second, share);
}

double Cyclic::operator()(const Point& at) const {
  detail::require_at_least("period", period, 2);
  detail::require_not_negative("min_lr", min_lr);
  detail::require_fraction("rise", rise);
  const double share = static_cast<double>(at.position % period) / static_cast<double>(period);
  const double height = share < rise ? share / rise : (1 - share) / (1 - rise);
  return min_lr + height * decayed({at.base_lr - min_lr, 0, 0}, gamma, at.position / period);
}

double Chain::operator()(const Point& at) const {
  if (links.empty()) throw InputError("a chain of schedules needs at least one");
  // Every link is asked, so that a mistake in a late one shows before the run.
  double rate = 0;
  int64_t start = 0;
  for (const Link& link : links) {
    const bool is_last = &link == &links.back();
    if (link.length < (is_last ? 0 : 1))
      throw InputError("each schedule of a chain but the last needs a length of at least 1");
    const int64_t length = link.length > 0 || at.length == 0 ? link.length : std::max<int64_t>(at.length - start, 1);
    const double own = link.curve({at.base_lr * link.factor, std::max<int64_t>(at.position - start, 0), length});
    if (at.position >= start) rate = own;
    start += link.length;
  }
  return rate;
}

}  // namespace kindling::schedule
