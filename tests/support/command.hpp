#pragma once

#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/common.hpp"

namespace test {

struct Result {
  /// The exit status, or minus the signal that ended the process.
  int status;
  std::string out;
  std::string err;
};

/// The `kindling` binary, or another beside it, running in a folder.
class Command {
 public:
  Command(const std::filesystem::path& folder, Strings arguments, const std::string& program = KINDLING_COMMAND) {
    arguments.insert(arguments.begin(), std::filesystem::read_symlink("/proc/self/exe").parent_path() / program);
    std::vector<char*> pointers;
    for (std::string& argument : arguments) pointers.push_back(argument.data());
    pointers.push_back(nullptr);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 1, (streams_ / "out").c_str(), O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_addopen(&actions, 2, (streams_ / "err").c_str(), O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
    const int failure = posix_spawn(&pid_, pointers[0], &actions, nullptr, pointers.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    REQUIRE(failure == 0);
  }
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  ~Command() {
    if (pid_ == 0) return;
    signal(SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  [[nodiscard]] pid_t pid() const { return pid_; }
  void signal(int number) const { kill(pid_, number); }

  [[nodiscard]] bool is_running() const {
    siginfo_t ended{};
    return waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == 0;
  }

  Result wait() {
    int status = 0;
    waitpid(std::exchange(pid_, 0), &status, 0);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), read_file(streams_ / "out"),
            read_file(streams_ / "err")};
  }

 private:
  TemporaryFolder streams_;
  pid_t pid_ = 0;
};

inline Result kindling_in(const TemporaryFolder& folder, const Strings& arguments) {
  return Command(folder.path, arguments).wait();
}

/// Runs a line of the shell, in which `$0` is the `kindling` binary.
inline Result shell_in(const TemporaryFolder& folder, const std::string& line) {
  const auto binary = std::filesystem::read_symlink("/proc/self/exe").parent_path() / KINDLING_COMMAND;
  return Command(folder.path, {"-c", line, binary}, "/bin/sh").wait();
}

/// `VERB c.json` with these settings, into the folder "run".
inline Result run_config(const TemporaryFolder& folder, const std::string& verb, const Strings& settings = {}) {
  Strings arguments{verb == "resume" ? "train" : verb, "c.json"};
  if (verb != "check") arguments.insert(arguments.end(), {"--out", "run"});
  if (verb == "resume") arguments.emplace_back("--resume");
  for (const std::string& setting : settings) arguments.insert(arguments.end(), {"--set", setting});
  return kindling_in(folder, arguments);
}

/// A config that learns the column "y" of a.csv.
inline constexpr const char* table_config = R"({"device": "cpu", "threads": 1, "model": {"type": "mlp", "hidden": [8]},
  "data": {"type": "csv", "path": "a.csv", "target": "y"}, "train": {"epochs": 3}})";

/// A header, and `row(i)` for each i below `rows`.
inline std::string csv_of(const std::string& header, int rows, const std::function<std::string(int)>& row) {
  std::string text = header + '\n';
  for (int i = 0; i < rows; ++i) text += row(i) + '\n';
  return text;
}

inline nlohmann::json read_json(const std::filesystem::path& path) { return nlohmann::json::parse(read_file(path)); }

inline std::vector<nlohmann::json> read_json_lines(const std::filesystem::path& path) {
  std::vector<nlohmann::json> rows;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) rows.push_back(nlohmann::json::parse(line));
  return rows;
}

}  // namespace test
