#include <kindling/handlers/json_lines_logger.hpp>

#include <fstream>

#include <nlohmann/json.hpp>

#include <kindling/engine/io/detail/append_file.hpp>
#include <kindling/handlers/detail/log_channel.hpp>
#include <kindling/handlers/detail/value_json.hpp>

namespace kindling {
namespace {

class JsonLinesSink final : public LogSink {
 public:
  explicit JsonLinesSink(const std::filesystem::path& path) : path_(path), file_(path) {}

  void begin(const LogStart& start) override {
    if (!detail::resumes_file(start, path_)) return;
    const int64_t bytes = start.saved.empty() ? 0 : start.saved.integer("bytes");
    last_row_ = start.saved.contains("last_row") ? start.saved.text("last_row") : "";
    if (file_.size() > 0 && (start.saved.empty() || has_other_row_before(bytes))) {
      file_.close();
      detail::set_log_aside(path_);
    }
    if (file_.cut_to(bytes)) return;
    last_row_.clear();
    warn(path_.string() + " has lost rows since the checkpoint was saved");
  }

  void write(const LogRow& row) override {
    if (row.values.empty() && row.histograms.size() + row.images.size() > 0 && row.texts.empty()) return;
    nlohmann::ordered_json object{{"event", row.event},
                                  {"epoch", row.stamp.epoch},
                                  {"iteration", row.stamp.iteration},
                                  {"global_step", row.stamp.global_step}};
    for (const auto& [name, value] : row.values) object[name] = detail::as_json(value);
    for (const auto& [name, text] : row.texts) object[name] = text;
    last_row_ = object.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + '\n';
    file_.hold(last_row_);
  }
  void pause() override { file_.write(); }
  void flush() override { file_.sync(); }

  [[nodiscard]] StateDict save() const override {
    StateDict state;
    state.set("file", path_.filename().string());
    state.set("bytes", file_.size());
    state.set("last_row", last_row_);
    return state;
  }

 private:
  [[nodiscard]] bool has_other_row_before(int64_t end) const {
    std::string held(last_row_.size(), ' ');
    std::ifstream file(path_, std::ios::binary);
    return file.seekg(end - std::ssize(held)).read(held.data(), std::ssize(held)) && held != last_row_;
  }

  std::filesystem::path path_;
  detail::AppendFile file_;
  /// By which a resume tells this run's log from another's.
  std::string last_row_;
};

}  // namespace

JsonLinesLogger::JsonLinesLogger(const std::filesystem::path& path, LoggerOptions options)
    : Logger(std::make_shared<JsonLinesSink>(path), std::move(options)) {}

}  // namespace kindling
