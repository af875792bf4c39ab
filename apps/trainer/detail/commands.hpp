#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <kindling/apps/trainer/detail/document.hpp>
#include <kindling/apps/trainer/registry.hpp>

namespace kindling::trainer::detail {

inline constexpr int exit_failure = 1;
inline constexpr int exit_bad_input = 2;

struct Arguments {
  /// The config, or the run's folder.
  std::filesystem::path subject;
  std::filesystem::path input;
  std::filesystem::path target;
  std::filesystem::path checkpoint;
  std::string device = "auto";
  std::vector<std::string> overrides;
  std::filesystem::path out;
  bool check_sync = false;
  bool resume = false;
  int nproc = 1;
  /// The whole command line, to start further ranks with.
  const char* const* argv = nullptr;
};

/// The config file, with the overrides applied.
Document read_config(const Arguments& arguments);

// Each returns the exit status. An InputError that leaves one means bad usage, config or data.
int train(const Arguments& arguments, const Registry& registry);
int eval(const Arguments& arguments, const Registry& registry);
int predict(const Arguments& arguments, const Registry& registry);
int export_model(const Arguments& arguments, const Registry& registry);
int profile(const Arguments& arguments, const Registry& registry);
int check(const Arguments& arguments, const Registry& registry);
int schema(const Arguments& arguments, const Registry& registry);

}  // namespace kindling::trainer::detail
