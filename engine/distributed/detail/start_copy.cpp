#include <kindling/engine/distributed/detail/start_copy.hpp>

#include <algorithm>

#include <sys/prctl.h>
#include <unistd.h>

#include <kindling/engine/io/detail/input_file.hpp>

namespace kindling::detail {

pid_t start_copy(const char* const* argv, const std::vector<std::string>& variables, const sigset_t* mask) {
  // Of two variables with one name, the first is found.
  std::vector<const char*> all(variables.size());
  std::ranges::transform(variables, all.begin(), &std::string::c_str);
  for (char** each = environ; *each != nullptr; ++each) all.push_back(*each);
  all.push_back(nullptr);

  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw Error("cannot start another process: ", system_error_text());
  if (child > 0) return child;
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && pthread_sigmask(SIG_SETMASK, mask, nullptr) == 0)
    execve(program.c_str(), const_cast<char* const*>(argv), const_cast<char* const*>(all.data()));
  _exit(127);
}

}  // namespace kindling::detail
