#include <kindling/handlers/tensorboard_logger.hpp>

#include <algorithm>
#include <charconv>
#include <chrono>

#include <kindling/engine/io/detail/append_file.hpp>
#include <kindling/handlers/detail/event_records.hpp>
#include <kindling/handlers/detail/log_channel.hpp>
#include <kindling/handlers/detail/log_names.hpp>

namespace kindling {
namespace {

/// Each attempt at a run has a file of its own.
struct EventFileName {
  static constexpr std::string_view prefix = "events.out.tfevents.";
  static constexpr size_t digits = 10;

  /// The second at which it began, or a later one, so that the files sort in the order of their making.
  int64_t attempt = 0;
  /// The run's first attempt.
  int64_t run = 0;

  [[nodiscard]] std::string text() const {
    const std::string number = std::to_string(attempt);
    return c10::str(prefix, std::string(digits - std::min(digits, number.size()), '0'), number, ".kindling.", run);
  }

  /// Nothing for a file that is not one of ours.
  static std::optional<EventFileName> parse(const std::string& name) {
    if (name.size() < prefix.size() + digits) return std::nullopt;
    EventFileName parsed;
    std::from_chars(name.data() + prefix.size(), name.data() + prefix.size() + digits, parsed.attempt);
    std::from_chars(name.data() + name.rfind('.') + 1, name.data() + name.size(), parsed.run);
    return parsed.text() == name ? std::optional(parsed) : std::nullopt;
  }
};

std::vector<EventFileName> event_files_in(const std::filesystem::path& folder) {
  std::vector<EventFileName> files;
  std::error_code reported_by_the_first_write;
  for (const auto& entry : std::filesystem::directory_iterator(folder, reported_by_the_first_write)) {
    if (const auto name = EventFileName::parse(entry.path().filename())) files.push_back(*name);
  }
  return files;
}

class TensorBoardSink final : public LogSink {
 public:
  explicit TensorBoardSink(std::filesystem::path folder) : folder_(std::move(folder)) {
    if (folder_.empty()) throw InputError("a TensorBoardLogger needs a folder");
  }

  void begin(const LogStart& start) override {
    if (file_ && !start.resumes) return;
    const std::vector<EventFileName> earlier = event_files_in(folder_);
    const bool goes_on = start.resumes && !start.saved.empty();
    const EventFileName saved =
        goes_on ? EventFileName{start.saved.integer("attempt"), start.saved.integer("run")} : EventFileName();

    // A TensorBoard that is watching would not read a name for a second time, so the new file is made before any goes.
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    int64_t attempt = std::max<int64_t>(std::chrono::floor<std::chrono::seconds>(now).count(), saved.attempt + 1);
    for (const EventFileName& file : earlier) attempt = std::max(attempt, file.attempt + 1);
    name_ = {attempt, goes_on ? saved.run : attempt};
    file_.emplace(folder_ / name_.text());
    seen_.load(start.saved.child("seen"));
    file_->write(detail::opening_records(start.stamp.global_step + 1));
    if (!start.resumes) return;
    if (!goes_on) {
      // TensorBoard shows a folder below as a run of its own.
      const std::filesystem::path aside = detail::unused_old_name(folder_ / "events");
      for (const EventFileName& file : earlier) detail::set_log_aside(folder_ / file.text(), aside / file.text());
      return;
    }

    // The mark in the new file does not void rows at the saved step itself, and not every reader heeds it.
    for (const EventFileName& file : earlier) {
      if (file.run == saved.run && file.attempt > saved.attempt) std::filesystem::remove(folder_ / file.text());
    }
    if (!detail::AppendFile(folder_ / saved.text()).cut_to(start.saved.integer("bytes")))
      warn(folder_.string() + " has lost events since the checkpoint was saved");
  }

  void write(const LogRow& row) override {
    std::string summary;
    const auto add = [&](const std::string& name, const auto& encode, const auto& content) {
      const std::string tag = detail::valid_utf8(name);
      if (seen_.admit(row.stamp.global_step, tag)) summary += encode(tag, content);
    };
    for (const auto& [name, number] : numbers_of(row)) add(name, detail::scalar_summary, number);
    for (const Histogram& histogram : row.histograms) add(histogram.name, detail::histogram_summary, histogram);
    for (const auto& [name, image] : row.images) add(name, detail::image_summary, image);
    for (const auto& [name, text] : row.texts) add(name, detail::text_summary, detail::valid_utf8(text));
    if (file_ && !summary.empty()) file_->write(detail::summary_record(row.stamp.global_step, summary));
  }

  void flush() override {
    if (file_) file_->sync();
  }

  [[nodiscard]] StateDict save() const override {
    StateDict state;
    if (!file_) return state;
    state.set("attempt", name_.attempt);
    state.set("run", name_.run);
    state.set("bytes", file_->size());
    state.nest("seen", seen_.save());
    return state;
  }

 private:
  std::filesystem::path folder_;
  EventFileName name_;
  std::optional<detail::AppendFile> file_;
  detail::OncePerStep seen_;
};

}  // namespace

TensorBoardLogger::TensorBoardLogger(const std::filesystem::path& folder, LoggerOptions options)
    : Logger(std::make_shared<TensorBoardSink>(folder), std::move(options)) {}

}  // namespace kindling
