#pragma once

#include <string>

#include <kindling/engine/io/detail/http.hpp>
#include <kindling/handlers/mlflow_logger.hpp>

// From what the user gives to what MLflow takes.
namespace kindling::detail {

/// The server that the options and the environment name. Its errors never quote the URI, which may hold a password.
[[nodiscard]] HttpServer mlflow_server(const MlflowOptions& options);

/// A key that MLflow accepts: "@" becomes "_at_", and any other byte that it would refuse "_" and two hex digits.
[[nodiscard]] std::string mlflow_key(const std::string& name);
/// UTF-8 of at most that many bytes, with no "user:password@" in any URL.
[[nodiscard]] std::string mlflow_value(const std::string& text, size_t most_bytes);

[[nodiscard]] std::string percent_encoded(const std::string& text);

}  // namespace kindling::detail
