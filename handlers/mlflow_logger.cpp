#include <kindling/handlers/mlflow_logger.hpp>

#include <random>

#include <kindling/handlers/detail/log_names.hpp>
#include <kindling/handlers/detail/mlflow_input.hpp>
#include <kindling/handlers/detail/mlflow_sender.hpp>

namespace kindling {
namespace {

class MlflowSink final : public LogSink {
 public:
  explicit MlflowSink(MlflowOptions options) : options_(std::move(options)), server_(detail::mlflow_server(options_)) {
    constexpr size_t longest_name = 500;
    if (options_.experiment.empty() || options_.experiment.size() > longest_name)
      throw InputError("the name of an MLflow experiment must have 1 to ", longest_name, " bytes");
    if (options_.run_key.size() > longest_name)
      throw InputError("the run_key for MLflow may have at most ", longest_name, " bytes");
    detail::require_http("logging to MLflow");
    std::random_device random;
    if (options_.run_key.empty()) options_.run_key = c10::str(random(), '-', random(), '-', random());
  }

  void begin(const LogStart& start) override {
    if (start.resumes) seen_.load(start.saved.child("seen"));
    detail::MlflowRun run{.key = detail::percent_encoded(options_.run_key),
                          .since = start.resumes ? 0 : detail::milliseconds_now(),
                          .may_exist = start.resumes};
    if (!start.saved.empty()) {
      run = {start.saved.text("run_id"), start.saved.text("run_key"), start.saved.integer("since"), true};
      if (sender_ && (sender_->run().key != run.key || sender_->run().since != run.since)) sender_.reset();
    }
    if (sender_) {
      sender_->go_on();
    } else {
      sender_ = std::make_unique<detail::MlflowSender>(server_, options_, run);
    }
  }

  void write(const LogRow& row) override {
    const int64_t now = detail::milliseconds_now();
    for (const auto& [name, number] : numbers_of(row)) {
      std::string key = detail::mlflow_key(name);
      if (sender_ && seen_.admit(row.stamp.global_step, key))
        sender_->add({std::move(key), number, row.stamp.global_step, now});
    }
  }

  void flush() override {
    if (sender_) sender_->hurry();
  }

  [[nodiscard]] StateDict save() const override {
    StateDict state;
    if (!sender_) return state;
    const detail::MlflowRun run = sender_->run();
    state.set("run_id", run.id);
    state.set("run_key", run.key);
    state.set("since", run.since);
    state.nest("seen", seen_.save());
    return state;
  }

  void end(Status status) override {
    if (sender_)
      sender_->end(status == Status::failed ? "FAILED" : (status == Status::interrupted ? "KILLED" : "FINISHED"));
  }

 private:
  MlflowOptions options_;
  detail::HttpServer server_;
  detail::OncePerStep seen_;
  std::unique_ptr<detail::MlflowSender> sender_;
};

}  // namespace

MlflowLogger::MlflowLogger(MlflowOptions mlflow, LoggerOptions options)
    : Logger(std::make_shared<MlflowSink>(std::move(mlflow)), std::move(options)) {}

}  // namespace kindling
