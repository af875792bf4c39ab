#include <kindling/handlers/json_lines_logger.hpp>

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
    if (!detail::resumes_file(start, path_) || file_.cut_to(start.saved.empty() ? 0 : start.saved.integer("bytes")))
      return;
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
    file_.write(object.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + '\n');
  }
  void flush() override { file_.sync(); }

  [[nodiscard]] StateDict save() const override {
    StateDict state;
    state.set("file", path_.filename().string());
    state.set("bytes", file_.size());
    return state;
  }

 private:
  std::filesystem::path path_;
  detail::AppendFile file_;
};

}  // namespace

JsonLinesLogger::JsonLinesLogger(const std::filesystem::path& path, LoggerOptions options)
    : Logger(std::make_shared<JsonLinesSink>(path), std::move(options)) {}

}  // namespace kindling
