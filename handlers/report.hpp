#pragma once

#include <filesystem>

#include <kindling/engine/monitor.hpp>
#include <kindling/handlers/logger.hpp>

namespace kindling {

class Report;

namespace detail {
/// Shows these cards, which are markup, after the overview.
void set_explanation(Report& report, std::string cards);
}  // namespace detail

struct ReportOptions {
  std::string title{};
  /// The metric that decides the best epoch, by its logged name. The default is "val/loss" if that is logged, and
  /// otherwise "train/loss".
  std::optional<MonitorOptions> monitor{};
};

/// Writes a self-contained HTML page of a run's curves and results whenever the run ends, however it ends.
///
/// Long curves are thinned out evenly, but the best epoch is exact. Throughput is this rank's, by the host's clock and
/// without validation. What the setters are given is not saved with the run.
class Report : public Logger {
 public:
  static constexpr std::string_view name = "report";

  explicit Report(const std::filesystem::path& path, const ReportOptions& report = {},
                  const LoggerOptions& options = {});

  void attach(Engine& engine) override;

  /// Adds a line to the overview, or replaces the one with this label.
  void set_fact(const std::string& label, const std::string& text);
  /// Adds preformatted text at the end of the page, or replaces that under this heading.
  void set_section(const std::string& heading, const std::string& text);
  /// Changes the monitor. Among past epochs, the best is chosen only from those that the table of epochs has kept.
  void set_monitor(const MonitorOptions& monitor);
  /// Sets the labels for square matrices and vectors whose size equals the number of names.
  void set_class_names(std::vector<std::string> names);
  /// Overrides the status that the engine reports, until a run starts or fails.
  void set_status(const std::string& text, const std::string& error = {});
  /// Writes the page now, atomically.
  void write();

  [[nodiscard]] StateDict save() const override;
  void load(const StateDict& state) override;

 private:
  friend void detail::set_explanation(Report& report, std::string cards);

  class Sink;
  struct Stopwatch;

  void settle_goal(const Engine& engine);

  Report(std::shared_ptr<Sink> sink, const LoggerOptions& logging);

  std::shared_ptr<Sink> sink_;
  std::shared_ptr<Stopwatch> stopwatch_;
  std::string prefix_;
  /// A monitor that waits for the engine to tell its goal.
  std::optional<MonitorOptions> without_goal_;
};

}  // namespace kindling
