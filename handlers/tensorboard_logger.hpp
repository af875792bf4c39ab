#pragma once

#include <filesystem>

#include <kindling/handlers/logger.hpp>

namespace kindling {

/// Writes scalars, histograms, images and text as TensorBoard's event files, in a folder that is for this run alone. If
/// a tag is logged twice at one step, the first point is kept. A resume discards what was logged after the state was
/// saved.
class TensorBoardLogger : public Logger {
 public:
  static constexpr std::string_view name = "tensorboard";

  explicit TensorBoardLogger(const std::filesystem::path& folder, LoggerOptions options = {});
};

}  // namespace kindling
