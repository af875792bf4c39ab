#include <kindling/handlers/signals.hpp>

#include <atomic>
#include <ctime>

namespace kindling {
namespace {

std::atomic<Engine*> signalled_engine = nullptr;
std::atomic<int> first_signal = 0;
std::atomic<int64_t> first_signal_ms = 0;

// Only what is safe in a signal handler: lock-free atomics, clock_gettime, signal and raise.
void on_signal(int number) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  const int64_t ms = now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
  if (first_signal == 0) {
    first_signal_ms = ms;
    first_signal = number;
  }
  // Launchers pass on a Ctrl-C that the terminal has sent already, so one that comes at once is the same one.
  if (number == SIGINT && ms - first_signal_ms >= 1000) {
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
  }
  if (Engine* engine = signalled_engine) engine->interrupt();
}

}  // namespace

InterruptOnSignal::InterruptOnSignal(Engine& engine) {
  if (Engine* none = nullptr; !signalled_engine.compare_exchange_strong(none, &engine))
    throw Error("this process already has an InterruptOnSignal");
  first_signal = 0;
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, &earlier_interrupt_);
  sigaction(SIGTERM, &action, &earlier_terminate_);
  sigaction(SIGHUP, nullptr, &earlier_hang_up_);
  if (earlier_hang_up_.sa_handler == SIG_DFL) sigaction(SIGHUP, &action, nullptr);
}

InterruptOnSignal::~InterruptOnSignal() {
  sigaction(SIGINT, &earlier_interrupt_, nullptr);
  sigaction(SIGTERM, &earlier_terminate_, nullptr);
  sigaction(SIGHUP, &earlier_hang_up_, nullptr);
  signalled_engine = nullptr;
}

int InterruptOnSignal::signal() const noexcept { return first_signal; }

}  // namespace kindling
