// How the ranks find each other.
#include <array>
#include <random>
#include <set>
#include <thread>

#include <arpa/inet.h>
#include <c10/util/ScopeExit.h>
#include <netdb.h>
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>
#include <torch/version.h>
#include <unistd.h>

#include <kindling/engine/distributed/detail/backends.hpp>
#include <kindling/engine/distributed/detail/launch_variables.hpp>
#include <kindling/engine/io/detail/input_file.hpp>

namespace kindling::detail {
namespace {

bool is_loopback(const std::string& address) { return address.starts_with("127.") || address == "::1"; }

// A TCPStore by itself listens on every interface.
int bound_to_loopback(int port) {
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int yes = 1;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  if (bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
      listen(listener, SOMAXCONN) == 0)
    return listener;
  const std::string cause = system_error_text();
  close(listener);
  throw Error("the ranks cannot meet on port ", port, ": ", cause, "; set MASTER_PORT to a free one");
}

StorePointer open_store(const Meeting& meeting) {
  const Launch& launch = meeting.launch;
  if (!launch.file.empty()) return c10::make_intrusive<c10d::FileStore>(launch.file, /*numWorkers=*/-1);
  c10d::TCPStoreOptions options;
  options.port = launch.port;
  options.isServer = launch.rank == 0 && !launch.is_served;
  options.waitWorkers = false;
  options.timeout = meeting.timeout;
#if TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 16
  options.useLibUV = false;  // Not every build of these has it. Later ones have nothing else, and warn of this setting.
#endif
  if (options.isServer && launch.host == "127.0.0.1") options.masterListenFd = bound_to_loopback(launch.port);
  return c10::make_intrusive<c10d::TCPStore>(launch.host, options);
}

std::string random_word() {
  std::random_device random;
  return c10::str(random(), '-', random());
}

// A launcher's store outlives a restart, and no variable tells the attempts apart. So each rank calls out a fresh word,
// and the first answers to whatever words it finds with the name of this attempt, until all have confirmed that.
std::string agree_on_attempt(c10d::Store& store, const Meeting& meeting) {
  const Launch& launch = meeting.launch;
  const auto began = std::chrono::steady_clock::now();
  bool has_warned = false;
  const auto pause_for = [&](int rank) {
    const auto waited = std::chrono::steady_clock::now() - began;
    if (waited > std::chrono::seconds(10) && !std::exchange(has_warned, true)) {
      warn(c10::str("the launcher's variables make this process rank ", launch.rank, " of ", launch.size,
                    ", and it is still waiting for rank ", rank));
    }
    if (waited > meeting.timeout)
      throw RankFailure("rank ", rank, " of ", launch.size, " has not turned up in ",
                        std::chrono::duration<double>(meeting.timeout).count(), " s");
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  };
  std::string word = random_word();
  if (launch.rank != 0) {
    store.set(c10::str("kindling/call/", launch.rank), word);
    while (!store.check({"kindling/answer/" + word})) pause_for(0);
    std::string attempt = store.get_to_str("kindling/answer/" + word);
    store.set(c10::str("kindling/", attempt, "/here/", launch.rank), "yes");
    return attempt;
  }
  std::set<std::string> answered;
  for (int rank = 1; rank < launch.size; ++rank) {
    for (const std::string call = c10::str("kindling/call/", rank);
         !store.check({c10::str("kindling/", word, "/here/", rank)}); pause_for(rank)) {
      if (!store.check({call})) continue;
      if (const auto [theirs, is_new] = answered.insert(store.get_to_str(call)); is_new)
        store.set("kindling/answer/" + *theirs, word);
    }
  }
  return word;
}

}  // namespace

StorePointer meet(const Meeting& meeting) {
  const StorePointer store = open_store(meeting);
  store->setTimeout(meeting.timeout);
  return c10::make_intrusive<c10d::PrefixStore>("kindling/" + agree_on_attempt(*store, meeting), store);
}

// It is the one that the route to the meeting place begins at. Connecting a datagram socket sends nothing.
std::string own_address(const Launch& launch) {
  if (launch.local_size == launch.size || launch.host == "127.0.0.1" || launch.host == "localhost") return "127.0.0.1";
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_DGRAM;
  addrinfo* found = nullptr;
  if (getaddrinfo(launch.host.c_str(), "9", &wanted, &found) != 0) return {};
  const int probe = socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const auto release = c10::make_scope_exit([&] {
    close(probe);
    freeaddrinfo(found);
  });
  sockaddr_storage own{};
  socklen_t size = sizeof own;
  std::array<char, NI_MAXHOST> text{};
  if (::connect(probe, found->ai_addr, found->ai_addrlen) != 0 ||
      getsockname(probe, reinterpret_cast<sockaddr*>(&own), &size) != 0 ||
      getnameinfo(reinterpret_cast<sockaddr*>(&own), size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) != 0) {
    return {};
  }
  if (is_loopback(text.data()))
    throw InputError("on this machine \"", launch.host,
                     "\" is a loopback address, which the others cannot reach; give its network address instead, or "
                     "set GLOO_SOCKET_IFNAME");
  return text.data();
}

}  // namespace kindling::detail
