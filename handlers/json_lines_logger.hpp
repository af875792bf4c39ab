#pragma once

#include <filesystem>

#include <kindling/handlers/logger.hpp>

namespace kindling {

/// Appends one JSON object per row to a file: "event", "epoch", "iteration", "global_step" and the values. A value that
/// is not finite is null, and a tensor is a nested list.
class JsonLinesLogger : public Logger {
 public:
  static constexpr std::string_view name = "jsonl";

  explicit JsonLinesLogger(const std::filesystem::path& path, LoggerOptions options = {});
};

}  // namespace kindling
