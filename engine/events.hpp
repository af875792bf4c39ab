#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

namespace kindling {

class Engine;
class Trigger;
namespace detail {
struct BuiltInEvents;
}

/// Something that happens in a run. Define your own by name and fire it with `Engine::fire`.
class Event {
 public:
  /// Events of the same name are the same event.
  explicit Event(std::string_view name);

  // The filters of Trigger, which see.
  [[nodiscard]] Trigger every(int64_t count) const;
  [[nodiscard]] Trigger every(std::chrono::duration<double> period) const;
  [[nodiscard]] Trigger once(int64_t count = 1) const;
  [[nodiscard]] Trigger after(int64_t count) const;
  [[nodiscard]] Trigger before(int64_t count) const;
  [[nodiscard]] Trigger when(std::function<bool(Engine&)> predicate) const;

  [[nodiscard]] constexpr std::string_view name() const noexcept { return name_; }
  /// A small number, unique within this process.
  [[nodiscard]] constexpr size_t id() const noexcept { return id_; }
  constexpr bool operator==(const Event& other) const noexcept { return id_ == other.id_; }

 private:
  friend struct detail::BuiltInEvents;
  constexpr Event(size_t id, std::string_view name) noexcept : id_(id), name_(name) {}

  size_t id_;
  std::string_view name_;
};

struct detail::BuiltInEvents {
  static constexpr std::array<std::string_view, 11> names{
      "started",           "completed",           "terminated",     "interrupted",
      "exception_raised",  "epoch_started",       "batch_started",  "batch_completed",
      "iteration_started", "iteration_completed", "epoch_completed"};
  static constexpr Event at(size_t id) { return {id, names.at(id)}; }
};

inline constexpr Event started = detail::BuiltInEvents::at(0);
inline constexpr Event completed = detail::BuiltInEvents::at(1);
inline constexpr Event terminated = detail::BuiltInEvents::at(2);
inline constexpr Event interrupted = detail::BuiltInEvents::at(3);
inline constexpr Event exception_raised = detail::BuiltInEvents::at(4);
inline constexpr Event epoch_started = detail::BuiltInEvents::at(5);
inline constexpr Event batch_started = detail::BuiltInEvents::at(6);
inline constexpr Event batch_completed = detail::BuiltInEvents::at(7);
inline constexpr Event iteration_started = detail::BuiltInEvents::at(8);
inline constexpr Event iteration_completed = detail::BuiltInEvents::at(9);
inline constexpr Event epoch_completed = detail::BuiltInEvents::at(10);

namespace detail {

/// One event, and the conditions under which a firing of it reaches a handler.
struct Filter {
  Event event;
  int64_t every = 1;
  int64_t after = 0;
  int64_t before = std::numeric_limits<int64_t>::max();
  std::optional<std::chrono::duration<double>> period{};
  std::vector<std::function<bool(Engine&)>> predicates{};
};

}  // namespace detail

/// When a handler runs: events joined by `|`, with filters. Filters count the event's firings from 1, and all must
/// hold.
class Trigger {
 public:
  Trigger(Event event) : filters_{{event}} {}

  /// Firings `count`, `2 * count` and so on.
  [[nodiscard]] Trigger every(int64_t count) const;
  /// The first firing that comes at least `period` after the handler last ran, or after the event first fired.
  [[nodiscard]] Trigger every(std::chrono::duration<double> period) const;
  /// Firing number `count` alone.
  [[nodiscard]] Trigger once(int64_t count = 1) const;
  /// Firings later than number `count`.
  [[nodiscard]] Trigger after(int64_t count) const;
  /// Firings earlier than number `count`.
  [[nodiscard]] Trigger before(int64_t count) const;
  /// Firings at which `predicate` holds. It is asked only if the other filters have passed.
  [[nodiscard]] Trigger when(std::function<bool(Engine&)> predicate) const;

  [[nodiscard]] const std::vector<detail::Filter>& filters() const noexcept { return filters_; }

 private:
  friend Trigger operator|(Trigger left, const Trigger& right);
  [[nodiscard]] Trigger narrowed(const std::function<void(detail::Filter&)>& change) const;

  std::vector<detail::Filter> filters_;
};

/// Triggers on either operand. A firing that matches both runs the handler once.
Trigger operator|(Trigger left, const Trigger& right);

}  // namespace kindling
