#pragma once

#include <filesystem>
#include <memory>

#include <kindling/engine/base/detail/worker.hpp>
#include <kindling/engine/engine.hpp>
#include <kindling/engine/log.hpp>

namespace kindling::detail {

/// A sink and its thread. Every Logger attaches one, which is how a checkpoint finds the logs that it must follow.
class LogChannel : public Borrowable, public SaveParticipant {
 public:
  static constexpr std::string_view name = "log";

  explicit LogChannel(std::shared_ptr<LogSink> sink) : sink_(std::move(sink)) {}

  void attach(Engine& engine);
  void write(LogRow row);
  /// Runs `task` on the sink's thread, and waits for it.
  void run(const std::function<void()>& task);
  [[nodiscard]] std::function<void()> begin_sync() override;
  void start_over() override { resume_at({}); }

  /// The sink's place, which a later `resume_at` takes it back to.
  [[nodiscard]] StateDict place();
  /// Takes effect when the run begins, so until then another call can undo it. Empty means from the beginning.
  void resume_at(const StateDict& place);

 private:
  void begin(const Stamp& stamp);
  void end(Engine& engine);
  void push(std::function<void()> task);

  std::shared_ptr<LogSink> sink_;
  bool writes_ = true;
  bool has_begun_ = false;
  bool is_open_ = false;
  /// Whether the sink's `begin` went well. Only its thread looks at this.
  bool is_usable_ = false;
  std::optional<StateDict> resume_at_;
  Worker worker_{4096, [this] {
                   if (is_usable_) sink_->pause();
                 }};
};

/// Whether a sink should take its file back. Not if what was saved is about another "file", as it is when two loggers
/// of one type have changed places.
bool resumes_file(const LogStart& start, const std::filesystem::path& path);

/// `path` with the first of the suffixes ".old-1", ".old-2" and so on that is free.
[[nodiscard]] std::filesystem::path unused_old_name(const std::filesystem::path& path);
/// Renames a log that no checkpoint leads on from, since it may be another run's.
void set_log_aside(const std::filesystem::path& from, const std::filesystem::path& to);
void set_log_aside(const std::filesystem::path& path);

}  // namespace kindling::detail
