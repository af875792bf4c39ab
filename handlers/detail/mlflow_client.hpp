#pragma once

#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <kindling/engine/io/detail/http.hpp>
#include <kindling/handlers/mlflow_logger.hpp>

namespace kindling::detail {

/// Since 1970, as MLflow counts time.
[[nodiscard]] int64_t milliseconds_now();

/// What finds a run on the server.
struct MlflowRun {
  /// Empty until the server has told it.
  std::string id{};
  /// Without an id, it is the latest run that has this key and did not start before `since`.
  std::string key{};
  int64_t since = 0;
  bool may_exist = false;
};

struct MlflowPoint {
  std::string key;
  double value = 0;
  int64_t step = 0;
  int64_t time = 0;
};

/// A request that came to nothing. Its message quotes no text of the server's, which might echo credentials.
class MlflowFailure : public Error {
 public:
  explicit MlflowFailure(const HttpReply& reply);

  /// Whether the server, not the request, is at fault, and may well recover.
  [[nodiscard]] bool is_transient() const;
  /// Whether the server objects to what was sent, so that sending it again is of no use.
  [[nodiscard]] bool is_final() const { return status == 400 || status == 413; }

  long status;
  std::chrono::seconds retry_after;
};

/// MLflow's REST calls for one run. Each waits for the server, and may be repeated after it has thrown.
class MlflowClient {
 public:
  static constexpr size_t most_points = 1000;

  MlflowClient(HttpServer server, MlflowOptions options, MlflowRun run, const std::atomic<bool>& cancelled)
      : server_(std::move(server)), options_(std::move(options)), run_(std::move(run)), cancelled_(&cancelled) {}

  /// Finds the run or creates it, and returns its id. This comes first.
  std::string open();
  void send_params_and_tags() const;
  void send_points(const std::vector<MlflowPoint>& points) const;
  void send_status(const std::string& status) const;

 private:
  [[nodiscard]] nlohmann::json get(const std::string& call) const;
  // NOLINTNEXTLINE(modernize-use-nodiscard): most replies are empty.
  nlohmann::json post(const std::string& call, const nlohmann::json& body) const;
  [[nodiscard]] std::string experiment_id() const;
  void send_entries(const char* kind, const std::map<std::string, std::string>& entries) const;
  bool adopt(const nlohmann::json& run);

  HttpServer server_;
  MlflowOptions options_;
  MlflowRun run_;
  /// The params that the run had when it was opened.
  std::map<std::string, std::string> fixed_params_;
  const std::atomic<bool>* cancelled_;
};

}  // namespace kindling::detail
