#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <kindling/apps/trainer/config/document.hpp>
#include <kindling/apps/trainer/console/failure.hpp>
#include <kindling/apps/trainer/registry.hpp>

namespace kindling::trainer::detail {

struct JobOptions;

/// `--shard INDEX/COUNT`.
struct Shard {
  size_t index = 0;
  size_t count = 1;
};

struct Arguments {
  /// The config, or the run's folder.
  std::filesystem::path subject;
  /// The operands after it.
  Shards input;
  /// All of them.
  std::vector<std::filesystem::path> operands;
  std::filesystem::path target;
  std::filesystem::path checkpoint;
  std::string device = "auto";
  std::string encoding;
  std::vector<std::string> overrides;
  std::filesystem::path out;
  bool check_sync = false;
  bool resume = false;
  bool for_compile = false;
  bool for_export = false;
  std::optional<int> nproc;
  std::optional<Shard> shard;
  /// The whole command line, to start further ranks with.
  const char* const* argv = nullptr;
};

/// The config file, with the overrides applied.
Document read_config(const Arguments& arguments);

/// Starts the ranks if it is asked to, or else joins those of a launcher, if there is one. `work` gets the config, and
/// options with the folder and the group. Returns the exit status.
int on_ranks(const Arguments& arguments, const Registry& registry, const std::filesystem::path& default_folder,
             const std::function<int(const Document&, const JobOptions&)>& work);

// Each returns the exit status. An InputError that leaves one means bad usage, config or data.
int train_command(const Arguments& arguments, const Registry& registry);
int sweep(const Arguments& arguments, const Registry& registry);
int compare(const Arguments& arguments, const Registry& registry);
int eval(const Arguments& arguments, const Registry& registry);
int predict(const Arguments& arguments, const Registry& registry);
int export_model(const Arguments& arguments, const Registry& registry);
int find_learning_rate(const Arguments& arguments, const Registry& registry);
int profile(const Arguments& arguments, const Registry& registry);
int check(const Arguments& arguments, const Registry& registry);
int schema(const Arguments& arguments, const Registry& registry);

}  // namespace kindling::trainer::detail
