#include <kindling/handlers/detail/log_channel.hpp>

#include <future>

namespace kindling::detail {

void LogChannel::attach(Engine& engine) {
  writes_ = engine.group().rank() == 0;
  EngineParts& parts = parts_of(engine);
  parts.attachments.sign_up(parts.save_participants, *this);
  engine.on(started, [this](Engine& e) { begin(e.state().stamp()); }, {Stage::guard});
  engine.on(completed | interrupted | exception_raised, [this](Engine& e) { end(e); }, {Stage::logging});
}

void LogChannel::push(std::function<void()> task) {
  if (writes_) worker_.push(std::move(task));
}

void LogChannel::begin(const Stamp& stamp) {
  const auto saved = std::exchange(resume_at_, std::nullopt);
  has_begun_ = is_open_ = true;
  push([this, start = LogStart{stamp, saved.has_value(), saved.value_or(StateDict())}] {
    is_usable_ = false;
    sink_->begin(start);
    is_usable_ = true;
  });
}

void LogChannel::write(LogRow row) {
  if (!is_open_) begin(row.stamp);  // After an interrupt there is no second `started`.
  push([this, taken = std::move(row)] {
    if (is_usable_) sink_->write(taken);
  });
}

void LogChannel::end(Engine& engine) {
  engine.finish_reads();
  if (!is_open_ && (!has_begun_ || engine.event() == exception_raised)) return;
  if (!is_open_) begin(engine.state().stamp());
  is_open_ = false;
  const Status status = engine.event() == exception_raised ? Status::failed : engine.state().status;
  run([this, status] {
    if (!is_usable_) return;
    sink_->end(status);
    sink_->flush();
  });
}

void LogChannel::run(const std::function<void()>& task) {
  // `task` may refer to the caller's stack, so an earlier failure must not get out before it has run.
  worker_.wait();
  push(task);
  worker_.wait();
}

std::function<void()> LogChannel::begin_sync() {
  const auto task = std::make_shared<std::packaged_task<void()>>([this] {
    if (is_usable_) sink_->flush();
  });
  const std::shared_future<void> done = task->get_future();
  worker_.push([task] { (*task)(); });
  return [done] { done.get(); };
}

StateDict LogChannel::place() {
  StateDict state;
  state.set("has_begun", has_begun_ || resume_at_.has_value());
  if (resume_at_) {
    state.nest("sink", *resume_at_);
  } else if (has_begun_) {
    worker_.wait();  // The sink is then idle, and waking its thread once more would only take time.
    if (writes_) state.nest("sink", sink_->save());
  }
  return state;
}

void LogChannel::resume_at(const StateDict& place) {
  const bool is_untouched = place.contains("has_begun") && !place.flag("has_begun");
  resume_at_ = is_untouched ? std::nullopt : std::optional(place.child("sink"));
}

bool resumes_file(const LogStart& start, const std::filesystem::path& path) {
  if (start.saved.empty() || start.saved.text("file") == path.filename()) return start.resumes;
  warn(c10::str("the checkpoint knows of ", start.saved.text("file"), " and not of ", path.string(),
                ", which may therefore repeat rows"));
  return false;
}

std::filesystem::path unused_old_name(const std::filesystem::path& path) {
  for (int number = 1;; ++number) {
    const std::filesystem::path name = c10::str(path.string(), ".old-", number);
    if (!std::filesystem::exists(std::filesystem::symlink_status(name))) return name;
  }
}

void set_log_aside(const std::filesystem::path& from, const std::filesystem::path& to) {
  std::error_code error;
  std::filesystem::create_directories(to.parent_path(), error);
  std::filesystem::rename(from, to, error);
  if (error) throw InputError("cannot set ", from.string(), " aside: ", error.message());
}

void set_log_aside(const std::filesystem::path& path) {
  const std::filesystem::path file = std::filesystem::canonical(path);  // A link stays, and leads to the new log.
  set_log_aside(file, unused_old_name(file));
}

}  // namespace kindling::detail
