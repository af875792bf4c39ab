#include <kindling/handlers/report.hpp>

#include <array>
#include <chrono>
#include <mutex>

#include <kindling/engine/io/detail/atomic_file.hpp>
#include <kindling/handlers/detail/report_page.hpp>

namespace kindling {

// The training time and the samples of the open epoch.
struct Report::Stopwatch {
  using Clock = std::chrono::steady_clock;

  void start() {
    if (!since) since = Clock::now();
  }
  void pause() {
    seconds = elapsed();
    since.reset();
  }
  [[nodiscard]] double elapsed() const {
    return seconds + (since ? std::chrono::duration<double>(Clock::now() - *since).count() : 0);
  }

  std::optional<Clock::time_point> since{};
  double seconds = 0;
  int64_t samples = 0;
};

// It has a lock so that the setters need not wait for the device, as `with_sink` does.
class Report::Sink final : public LogSink {
 public:
  Sink(std::filesystem::path path, const std::string& title, const std::string& prefix)
      : path_(std::move(path)), content_{title, detail::ReportHistory(prefix)} {}

  template <class Edit>
  void edit(const Edit& change) {
    const std::scoped_lock lock(mutex_);
    change(content_);
  }

  void begin(const LogStart& start) override {
    const std::scoped_lock lock(mutex_);
    if (start.resumes) content_.history.load(start.saved);
    status_ = Status::running;
  }

  void write(const LogRow& row) override {
    const std::scoped_lock lock(mutex_);
    content_.history.add(row);
  }

  [[nodiscard]] StateDict save() const override {
    const std::scoped_lock lock(mutex_);
    return content_.history.save();
  }

  void end(Status status) override {
    status_ = status;
    write_page();
  }

  // A log that has ended is not told of a failure that comes before its next row.
  void end_as_failed() {
    if (status_ != Status::idle && status_ != Status::failed) end(Status::failed);
  }

  void write_page() {
    constexpr std::array words{"not started", "running", "completed", "terminated", "interrupted", "failed"};
    std::unique_lock lock(mutex_);
    detail::ReportContent content = content_;
    lock.unlock();
    content.history.close_row();
    if (content.status.empty()) {
      content.status = words.at(static_cast<size_t>(status_));
      if (status_ != Status::failed) content.error.clear();
    }
    std::error_code reported_by_the_write;
    std::filesystem::create_directories(path_.parent_path(), reported_by_the_write);
    detail::write_file(path_, detail::report_page(content));
  }

 private:
  std::filesystem::path path_;
  Status status_ = Status::idle;
  mutable std::mutex mutex_;
  detail::ReportContent content_;
};

Report::Report(const std::filesystem::path& path, const ReportOptions& report, const LoggerOptions& options)
    : Report(std::make_shared<Sink>(path, report.title, options.prefix), options) {
  if (report.monitor) set_monitor(*report.monitor);
}

Report::Report(std::shared_ptr<Sink> sink, const LoggerOptions& logging)
    : Logger(sink, logging),
      sink_(std::move(sink)),
      stopwatch_(std::make_shared<Stopwatch>()),
      prefix_(logging.prefix) {
  const auto throughput = [watch = stopwatch_](Engine& /*engine*/) -> Output {
    const Stopwatch epoch = std::exchange(*watch, {});
    if (epoch.samples == 0 || epoch.seconds <= 0) return {};
    return {{detail::report_rate, static_cast<double>(epoch.samples) / epoch.seconds},
            {detail::report_seconds, epoch.seconds}};
  };
  also({.metrics = std::vector<std::string>(), .published = false, .values = throughput});
}

void Report::attach(Engine& engine) {
  // Before a resumed log is loaded, and before the first row that has the value.
  engine.on(started, [this](Engine& e) { settle_goal(e); }, {Stage::guard});
  engine.on(iteration_completed | epoch_completed, [this](Engine& e) { settle_goal(e); }, {Stage::logging});
  Logger::attach(engine);
  // The watch stands still from the guard stage to the ordinary one, as validation runs between them.
  const auto count = [this](Engine& e) {
    stopwatch_->samples += e.output().size() * e.group().size();  // The other ranks' shares are as large, or one less.
    stopwatch_->pause();
  };
  const Trigger ended = completed | interrupted | exception_raised;
  engine.on(iteration_completed, count, {Stage::guard});
  engine.on(epoch_completed | ended, [this] { stopwatch_->pause(); }, {Stage::guard});
  engine.on(epoch_started | iteration_started | iteration_completed, [this] { stopwatch_->start(); });

  const auto note_end = [this](Engine& e) {
    sink_->edit([&](auto& content) { content.reached = e.state().stamp(); });
    if (e.event() == exception_raised) set_status({}, describe(e.state().exception));
  };
  engine.on(started, [this] { set_status({}); }, {Stage::step});
  engine.on(ended, note_end, {Stage::step});
  engine.on(exception_raised, [this] { with_sink([this] { sink_->end_as_failed(); }); }, {Stage::logging});
}

namespace {

void set_named_text(std::vector<NamedText>& list, const std::string& name, const std::string& text) {
  NamedText* const found = detail::find_named(list, name);
  (found != nullptr ? *found : list.emplace_back()) = {name, text};
}

}  // namespace

void Report::set_fact(const std::string& label, const std::string& text) {
  sink_->edit([&](auto& content) { set_named_text(content.facts, label, text); });
}

void Report::set_section(const std::string& heading, const std::string& text) {
  sink_->edit([&](auto& content) { set_named_text(content.sections, heading, text); });
}

void detail::set_explanation(Report& report, std::string cards) {
  report.sink_->edit([&](auto& content) { content.explanation = std::move(cards); });
}

void Report::set_monitor(const MonitorOptions& monitor) {
  without_goal_ = monitor.goal ? std::nullopt : std::optional(monitor);
  sink_->edit([&](auto& content) { content.history.set_best(monitor); });
}

void Report::settle_goal(const Engine& engine) {
  if (!without_goal_) return;
  MonitorOptions monitor = *without_goal_;
  monitor.goal = engine.goal_of(monitor.metric);
  if (!monitor.goal && monitor.metric.starts_with(prefix_))
    monitor.goal = engine.goal_of(monitor.metric.substr(prefix_.size()));
  if (monitor.goal) set_monitor(monitor);
}

void Report::set_class_names(std::vector<std::string> names) {
  sink_->edit([&](auto& content) { content.class_names = std::move(names); });
}

void Report::set_status(const std::string& text, const std::string& error) {
  sink_->edit([&](auto& content) {
    content.status = text;
    content.error = error;
  });
}

void Report::write() {
  with_sink([this] { sink_->write_page(); });
}

StateDict Report::save() const {
  StateDict state = Logger::save();
  state.set("epoch_seconds", stopwatch_->elapsed());
  state.set("epoch_samples", stopwatch_->samples);
  return state;
}

void Report::load(const StateDict& state) {
  Logger::load(state);
  *stopwatch_ = {};
  if (!state.contains("epoch_seconds")) return;
  stopwatch_->seconds = state.number("epoch_seconds");
  stopwatch_->samples = state.integer("epoch_samples");
}

}  // namespace kindling
