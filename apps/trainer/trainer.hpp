#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/error.hpp>

namespace kindling::trainer {

struct Registry;

struct TrainOptions {
  /// The run's folder. By default, as for the command, `runs/<config name>-<time>`, or the latest such to resume.
  std::filesystem::path out{};
  /// Changes to the config, each as for `--set`, such as "train.epochs=3".
  std::vector<std::string> set{};
  /// Whether to continue the folder's run, if it has one.
  bool resume = false;
  /// Whether the plan and the progress are shown on stderr.
  bool verbose = false;
  /// Whether SIGINT, SIGTERM and SIGHUP end the run with a checkpoint, and the summary's "status" "interrupted".
  bool stop_on_signal = false;
};

/// Trains a config file as `kindling train` does, and returns the run's summary.json with its "folder". It throws an
/// InputError for a fault in the config or the data, and an Error if the run fails. The config's seed, threads and
/// arithmetic hold only during the call, so no other thread should use LibTorch meanwhile.
nlohmann::json train(const std::filesystem::path& config, const TrainOptions& options = {});
/// The same with the caller's own models, data sources and so on.
nlohmann::json train(const std::filesystem::path& config, const TrainOptions& options, const Registry& registry);

/// The whole `kindling` command line. It returns the exit status, and sets up the process for training: threads, seeds,
/// denormals, the allocator, the warning sink, and SIGPIPE and SIGXFSZ, which it ignores.
int main(int argc, const char* const* argv);

/// The same with the caller's own models, data sources and so on.
int main(int argc, const char* const* argv, const Registry& registry);

}  // namespace kindling::trainer
