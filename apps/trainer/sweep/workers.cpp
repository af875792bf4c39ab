#include <kindling/apps/trainer/sweep/workers.hpp>

#include <array>
#include <sstream>

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <kindling/engine/distributed/detail/start_copy.hpp>
#include <kindling/engine/io/detail/environment.hpp>
#include <kindling/engine/io/detail/input_file.hpp>

namespace kindling::trainer::detail {
namespace {

// Its value is the worker's number and its socket.
constexpr const char* worker_variable = "KINDLING_SWEEP_WORKER";

// A message is a line of JSON. If the other end has gone, the next `read_message` tells.
void send_message(int socket, const Json& message) {
  const std::string line = to_text(message) + '\n';
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t sent = send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
}

// Each end waits for an answer before it sends again, so nothing follows the line.
std::optional<Json> read_message(int socket) {
  std::string line;
  std::array<char, 4096> buffer{};
  while (!line.ends_with('\n')) {
    const ssize_t count = read(socket, buffer.data(), buffer.size());
    if (count == 0 || (count < 0 && errno != EINTR)) return std::nullopt;
    line.append(buffer.data(), std::max<ssize_t>(count, 0));
  }
  return Json::parse(line);
}

}  // namespace

struct Workers::Process {
  Process(size_t number, const char* const* argv) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0 || fcntl(ends[0], F_SETFD, FD_CLOEXEC) != 0)
      throw Error("cannot connect to a worker: ", kindling::detail::system_error_text());
    socket = ends[0];
    id = kindling::detail::start_copy(argv, {c10::str(worker_variable, '=', number, ' ', ends[1])});
    close(ends[1]);
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() {
    close(socket);
    if (id != 0 && kill(id, SIGKILL) == 0) waitpid(id, nullptr, 0);
  }

  // For one that has closed its socket.
  std::string cause_of_death() {
    int how = 0;
    waitpid(std::exchange(id, 0), &how, 0);
    if (!WIFSIGNALED(how)) return c10::str("its worker exited with status ", WEXITSTATUS(how));
    return c10::str(
        "its worker was killed by signal ", WTERMSIG(how),
        WTERMSIG(how) == SIGKILL ? ", as happens when the memory runs out; --nproc sets fewer workers" : "");
  }

  int socket;
  pid_t id;
  std::optional<Request> request;
};

Workers::Workers(size_t count, const char* const* argv) : argv_(argv) {
  for (size_t number = 0; number < count; ++number) processes_.push_back(std::make_unique<Process>(number, argv));
}

Workers::~Workers() = default;

void Workers::ask(Json request, Receiver receiver, bool is_urgent) {
  waiting_.insert(is_urgent ? waiting_.begin() : waiting_.end(), {std::move(request), std::move(receiver)});
}

void Workers::receive(size_t index) {
  Process& process = *processes_[index];
  Request request = std::move(*std::exchange(process.request, std::nullopt));
  if (const std::optional<Json> answer = read_message(process.socket)) return request.receiver(*answer);
  const std::string cause = process.cause_of_death();
  processes_[index] = std::make_unique<Process>(index, argv_);
  if (std::exchange(request.has_lost_worker, true)) return request.receiver({{"status", "crashed"}, {"error", cause}});
  waiting_.push_front(std::move(request));
}

void Workers::wait_for_all() {
  while (true) {
    std::vector<pollfd> watched;
    for (const auto& process : processes_) {
      if (!process->request && !waiting_.empty()) {
        process->request = std::move(waiting_.front());
        waiting_.pop_front();
        send_message(process->socket, process->request->content);
      }
      watched.push_back({process->request ? process->socket : -1, POLLIN, 0});
    }
    if (std::ranges::all_of(watched, [](const pollfd& each) { return each.fd < 0; })) return;
    if (poll(watched.data(), watched.size(), -1) < 0 && errno != EINTR)
      throw Error("cannot wait for the workers: ", kindling::detail::system_error_text());
    for (size_t index = 0; index < watched.size(); ++index) {
      if (watched[index].revents != 0) receive(index);
    }
  }
}

bool serve_if_worker(const std::function<Json(const Json& request, int64_t worker)>& answer) {
  const auto variable = kindling::detail::environment_variable(worker_variable);
  if (!variable) return false;
  int64_t number = 0;
  int socket = -1;
  std::istringstream(*variable) >> number >> socket;
  fcntl(socket, F_SETFD, FD_CLOEXEC);
  dup2(STDERR_FILENO, STDOUT_FILENO);  // What a user's model prints must not come before the sweep's result.
  while (const std::optional<Json> request = read_message(socket)) send_message(socket, answer(*request, number));
  return true;
}

}  // namespace kindling::trainer::detail
