#include <kindling/handlers/profiler.hpp>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include <kindling/engine/io/detail/atomic_file.hpp>
#include <kindling/handlers/detail/chrome_trace.hpp>
#include <kindling/handlers/detail/step_probe.hpp>
#include <kindling/handlers/detail/timeline.hpp>

namespace kindling {

// Each entry and exit cuts the timeline, and the interval before goes to the innermost open activity. So nothing is
// counted twice.
class Profiler::Recorder final : public Observer {
 public:
  explicit Recorder(ProfilerOptions options)
      : figures_{.device = options.device},
        trace_(options.device),
        timeline_(options.device, std::move(options.clock),
                  [this](const detail::Timeline::Interval& interval) { charge(interval); }) {
    figures_.rows.push_back({.name = "everything else"});
  }

  void record_for(std::weak_ptr<void> profiler) {
    if (profiler_) throw InputError("a Profiler watches one engine, once; make another for this one");
    profiler_ = std::move(profiler);
  }

  void enter(const Engine& engine, const Activity& activity) override {
    const bool is_step = activity.kind == Activity::Kind::step;
    if (step_taken_ && (is_step || activity.kind == Activity::Kind::fetch)) {
      begin_iteration();
    } else if (measuring_) {
      timeline_.cut(open_.back());
    }
    open_.push_back(row_of(activity));
    if (!is_step) return;
    ++steps_;
    const bool is_eager_on_cpu = figures_.device.is_cpu() && engine.step_report().path == StepPath::eager;
    if (steps_ == probed_step || (steps_ == warm_up_steps && is_eager_on_cpu))
      probe_ = std::make_unique<detail::StepProbe>(figures_);
  }

  void leave(const Engine& engine, const Activity& activity, bool failed) override {
    const size_t row = open_.back();
    open_.pop_back();
    if (activity.kind == Activity::Kind::step) {
      probe_.reset();
      step_taken_ = true;
      figures_.path = engine.step_report().path;
    }
    if (failed) pause();  // The device may be what failed, and then a cut would throw too.
    if (!measuring_) return;
    timeline_.cut(row);
    ++figures_.rows[row].calls;
    if (activity.kind == Activity::Kind::step) ++figures_.iterations;
  }

  /// Until the next iteration begins.
  void pause() noexcept {
    measuring_ = false;
    step_taken_ = true;
  }

  [[nodiscard]] ProfileFigures figures() {
    timeline_.finish();
    ProfileFigures result = figures_;
    result.rows[outside].calls = result.iterations;
    std::erase_if(result.rows, [](const ProfileRow& row) { return row.calls == 0; });
    return result;
  }

  [[nodiscard]] std::string trace() {
    timeline_.finish();
    return trace_.json(figures_.rows);
  }

 private:
  struct Key {
    Activity::Kind kind;
    std::string name;
    std::string event;
    size_t row;
  };

  static constexpr int64_t warm_up_steps = 5;
  // The first also creates the optimizer's state, and from the fourth on a graph may hide the operators. An eager
  // step on the CPU is probed again later, when its memory no longer comes fresh from the system.
  static constexpr int64_t probed_step = 2;
  // A run may add handlers under new names without end.
  static constexpr size_t most_rows = 500;
  static constexpr size_t outside = 0;

  // Iterations are measured whole or not at all, so that those left out do not skew the shares.
  void begin_iteration() {
    step_taken_ = false;
    const bool was_measuring = measuring_;
    measuring_ = steps_ >= warm_up_steps && !profiler_->expired() && timeline_.prepare();
    if (was_measuring) {
      timeline_.cut(open_.back());
    } else if (measuring_) {
      timeline_.cut(std::nullopt);
    }
  }

  size_t row_of(const Activity& activity) {
    for (const Key& key : keys_) {
      if (key.kind == activity.kind && key.name == activity.name && key.event == activity.event) return key.row;
    }
    if (keys_.size() == most_rows) return outside;
    keys_.push_back({activity.kind, std::string(activity.name), std::string(activity.event), figures_.rows.size()});
    figures_.rows.push_back({.name = activity.describe(), .kind = activity.kind});
    return keys_.back().row;
  }

  void charge(const detail::Timeline::Interval& interval) {
    ProfileRow& row = figures_.rows[interval.owner];
    row.seconds += interval.device.seconds;
    row.host_seconds += interval.host.seconds;
    // If the device is still behind, the host has not waited: its work was hidden behind the device's.
    if (interval.caught_up) row.waiting_seconds += std::max(0.0, interval.host.seconds - interval.device.seconds);
    if (interval.owner != outside) trace_.add(interval);
  }

  ProfileFigures figures_;
  detail::ChromeTrace trace_;
  detail::Timeline timeline_;
  std::unique_ptr<detail::StepProbe> probe_;
  /// The engine keeps an observer after a borrowed Profiler is gone.
  std::optional<std::weak_ptr<void>> profiler_;
  std::vector<Key> keys_;
  std::vector<size_t> open_ = {outside};
  int64_t steps_ = 0;
  /// Whether the next fetch or step begins an iteration.
  bool step_taken_ = true;
  bool measuring_ = false;
};

Profiler::Profiler(ProfilerOptions options) {
  if (!options.clock) {
    options.clock = [zero = std::chrono::steady_clock::now()] {
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - zero).count();
    };
  }
  recorder_ = std::make_shared<Recorder>(std::move(options));
}

void Profiler::attach(Engine& engine) {
  recorder_->record_for(lifetime());
  engine_ = {engine, "the engine"};
  engine.observe(recorder_);
  // The time between two runs belongs to neither.
  engine.on(completed | interrupted | exception_raised, [this] { recorder_->pause(); }, {Stage::checkpoint});
}

ProfileReport Profiler::report() const {
  ProfileFigures figures = recorder_->figures();
  if (!engine_ || engine_->group().size() == 1) return detail::diagnose(std::move(figures));
  RankTimes own;
  for (const ProfileRow& row : figures.rows) {
    const bool waits = row.kind == Activity::Kind::waiting;
    (row.kind == Activity::Kind::communication ? own.communicating : (waits ? own.waiting : own.working)) +=
        row.seconds;
  }
  for (const std::string& bytes :
       engine_->group().gather("report a profile", {reinterpret_cast<const char*>(&own), sizeof own}))
    std::memcpy(&figures.ranks.emplace_back(), bytes.data(), sizeof own);
  return detail::diagnose(std::move(figures));
}

void Profiler::write_trace(const std::filesystem::path& path) const { detail::write_file(path, recorder_->trace()); }

}  // namespace kindling
