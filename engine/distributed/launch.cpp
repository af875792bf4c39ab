#include <kindling/engine/distributed/launch.hpp>

#include <chrono>
#include <csignal>
#include <map>
#include <vector>

#include <c10/util/ScopeExit.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <kindling/engine/base/detail/require.hpp>
#include <kindling/engine/distributed/detail/launch_variables.hpp>
#include <kindling/engine/distributed/detail/start_copy.hpp>
#include <kindling/engine/io/detail/input_file.hpp>

namespace kindling {
namespace {

bool asks_to_stop(int signal) { return signal == SIGINT || signal == SIGTERM || signal == SIGHUP; }

pid_t start_rank(int rank, int count, int meeting_file, const char* const* argv, const sigset_t& mask) {
  const std::vector<std::string> own{
      c10::str("RANK=", rank),        c10::str("LOCAL_RANK=", rank),
      c10::str("WORLD_SIZE=", count), c10::str("LOCAL_WORLD_SIZE=", count),
      "NCCL_SOCKET_IFNAME=lo",        c10::str(detail::meeting_file_variable, "=/proc/self/fd/", meeting_file)};
  return detail::start_copy(argv, own, &mask);
}

// The ranks that are still running, and what has become of the others.
class RankProcesses {
 public:
  RankProcesses() = default;
  RankProcesses(const RankProcesses&) = delete;
  RankProcesses& operator=(const RankProcesses&) = delete;
  ~RankProcesses() {
    send(SIGKILL);
    for (const auto& each : running_) waitpid(each.first, nullptr, 0);
  }

  void add(pid_t process, int rank) { running_[process] = rank; }
  void send(int signal) const {
    for (const auto& each : running_) kill(each.first, signal);
  }

  int wait(const sigset_t& awaited) {
    // For the others to notice a failure by themselves, and for the first to write what it knows.
    constexpr auto grace = std::chrono::seconds(15);
    while (!running_.empty()) {
      const timespec tick{0, 100'000'000};
      if (const int signal = sigtimedwait(&awaited, nullptr, &tick); asks_to_stop(signal)) send(signal);
      std::erase_if(running_, [this](const auto& each) { return has_ended(each.first, each.second); });
      if (!failed_at_ || std::chrono::steady_clock::now() - *failed_at_ < grace) continue;
      for (const auto& each : running_) warn(c10::str("rank ", each.second, " hangs, and is killed"));
      break;
    }
    return status_;
  }

 private:
  bool has_ended(pid_t process, int rank) {
    int how = 0;
    if (waitpid(process, &how, WNOHANG) == 0) return false;
    const int signal = WIFSIGNALED(how) ? WTERMSIG(how) : 0;
    const bool was_asked = asks_to_stop(signal);
    if (signal != 0 && !was_asked) warn(c10::str("rank ", rank, " was killed by signal ", signal));
    const int status = signal == 0 ? WEXITSTATUS(how) : (was_asked ? 128 + signal : 1);
    // 1 is also what those say that have only lost another rank, so any other status is nearer to the cause.
    if (status_ == 0 || (status_ == 1 && status != 0)) status_ = status;
    const bool has_saved = signal == 0 && status > 128;  // The first rank may still be writing.
    if (status != 0 && !has_saved && !failed_at_) failed_at_ = std::chrono::steady_clock::now();
    return true;
  }

  std::map<pid_t, int> running_;
  std::optional<std::chrono::steady_clock::time_point> failed_at_;
  int status_ = 0;
};

}  // namespace

std::optional<int> launch_ranks(int count, const char* const* argv) {
  detail::require_at_least("the number of ranks", count, 1);
  const detail::Launch outer = detail::launch_in();
  if (count == 1 || !outer.file.empty()) return std::nullopt;
  if (outer.size > 1)
    throw InputError("this process is one of ", outer.size, " ranks already, and cannot start its own");

  // A file with no name is open to nobody else, and cannot be left behind.
  const int meeting_file = memfd_create("kindling-ranks", 0);
  if (meeting_file < 0) throw Error("cannot make a file for the ranks to meet in: ", detail::system_error_text());
  sigset_t awaited;
  sigset_t mask;
  sigemptyset(&awaited);
  // Under nohup the ranks ignore the SIGHUP that is passed on to them.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGCHLD}) sigaddset(&awaited, signal);
  pthread_sigmask(SIG_BLOCK, &awaited, &mask);
  const auto put_back = c10::make_scope_exit([&] {
    close(meeting_file);
    pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  });
  RankProcesses ranks;
  for (int rank = 0; rank < count; ++rank) ranks.add(start_rank(rank, count, meeting_file, argv, mask), rank);
  return ranks.wait(awaited);
}

}  // namespace kindling
