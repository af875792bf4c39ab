#pragma once

#include <chrono>
#include <map>
#include <string>

#include <kindling/handlers/logger.hpp>

namespace kindling {

struct MlflowOptions {
  /// The tracking server, http or https. By default MLFLOW_TRACKING_URI.
  std::string uri{};
  /// The experiment is created if it does not exist.
  std::string experiment = "Default";
  /// By default the server makes one up.
  std::string run_name{};
  /// MLflow does not allow a param to change, so a value that differs after a resume becomes a tag of that name.
  std::map<std::string, std::string> params{};
  std::map<std::string, std::string> tags{};
  /// The longest that a request may take, and that the end of a run waits for the server.
  std::chrono::milliseconds timeout = std::chrono::seconds(10);
  /// A key by which a resumed run with no saved state finds its earlier MLflow run. By default it is random.
  std::string run_key{};
};

/// Sends numbers to an MLflow tracking server, from a thread of its own. If the server is slow, is down or refuses a
/// request, there is a warning, and training neither stops nor waits. Credentials come from MLflow's environment
/// variables.
class MlflowLogger : public Logger {
 public:
  static constexpr std::string_view name = "mlflow";

  explicit MlflowLogger(MlflowOptions mlflow, LoggerOptions options = {});
};

}  // namespace kindling
