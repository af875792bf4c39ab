#pragma once

#include <filesystem>

#include <kindling/handlers/logger.hpp>

namespace kindling {

/// Writes scalars, histograms, images and text as TensorBoard's event files, in a folder that is for this run alone. A
/// tag keeps the first point that it gets at a step. A resume takes back what was logged after the state was saved.
class TensorBoardLogger : public Logger {
 public:
  static constexpr std::string_view name = "tensorboard";

  explicit TensorBoardLogger(const std::filesystem::path& folder, LoggerOptions options = {});
};

}  // namespace kindling
