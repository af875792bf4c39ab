#include <kindling/engine/device/sync_guard.hpp>

#include <exception>

#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/device/detail/backend.hpp>
#include <kindling/engine/device/detail/op_watcher.hpp>
#include <kindling/engine/device/detail/stall_rules.hpp>
#include <kindling/engine/device/device.hpp>

namespace kindling {

class detail::StallWatcher final : public OpWatcher, c10::WarningHandler {
 public:
  explicit StallWatcher(c10::Device device)
      : device_(device.type()),
        outer_handler_(c10::WarningUtils::get_warning_handler()),
        warned_before_(device.is_cuda() && backend()->warn_of_waits(true)) {
    c10::WarningUtils::set_warning_handler(this);
  }
  StallWatcher(const StallWatcher&) = delete;
  StallWatcher& operator=(const StallWatcher&) = delete;
  ~StallWatcher() override {
    c10::WarningUtils::set_warning_handler(outer_handler_);
    if (device_ == c10::kCUDA) backend()->warn_of_waits(warned_before_);
  }

  template <class Visit>
  static void for_each(const Visit& visit) {
    for (OpWatcher* watcher = innermost(); watcher != nullptr; watcher = watcher->outer()) {
      if (auto* own = dynamic_cast<StallWatcher*>(watcher)) visit(*own);
    }
  }

  void op_started(const at::RecordFunction& op, int depth) override {
    if (depth == 0) outermost_ = op.name();
    if (unwatched > 0 || settled_at_) return;
    if (const char* remedy = remedy_for_stall(op, depth, device_)) {
      const bool is_plain = depth == 0 || outermost_ == "aten::item";
      found(is_plain ? outermost_ : c10::str(outermost_, " (through ", op.name(), ')'), remedy);
      settled_at_ = 0;
    } else if (device_ == c10::kCPU && reads_only_on_cpu(op)) {
      settled_at_ = depth;
    }
  }

  void op_ended(const at::RecordFunction& /*op*/, int depth) override {
    if (settled_at_ == depth) settled_at_.reset();
    if (depth == 0) outermost_.clear();
  }

  std::vector<Stall> stalls;
  SyncCounts counts;
  int unwatched = 0;

 private:
  // What CUDA's own check finds, and our rules did not.
  void process(const c10::Warning& warning) override {
    if (warning.msg().find("synchronizing CUDA operation") == std::string::npos)
      return outer_handler_->process(warning);
    for_each([](StallWatcher& each) {
      if (each.unwatched > 0 || each.settled_at_) return;
      each.found(each.outermost_.empty() ? "a CUDA call" : each.outermost_,
                 "LibTorch waits for the GPU there; keep it out of the loop");
      if (!each.outermost_.empty()) each.settled_at_ = 0;
    });
  }

  void found(std::string op, const char* remedy) {
    constexpr size_t most_kept = 1000;
    ++counts.unexpected;
    if (stalls.size() < most_kept) stalls.push_back({std::move(op), remedy});
  }

  c10::DeviceType device_;
  c10::WarningHandler* outer_handler_;
  bool warned_before_;
  std::string outermost_;
  /// The depth of an operator that has been judged, so that what it calls is not.
  std::optional<int> settled_at_;
};

std::string Stall::describe(const std::string& place) const {
  return c10::str(op, " would stall a GPU", place.empty() ? "" : " in ", place, ": ", remedy,
                  ". If the wait is deliberate, mark it with AllowSync");
}

SyncGuard::SyncGuard(const SyncCheckOptions& options)
    : on_stall_(options.on_stall),
      exceptions_(std::uncaught_exceptions()),
      watcher_(std::make_unique<detail::StallWatcher>(options.device ? *options.device : choose_device())) {}

SyncGuard::~SyncGuard() noexcept(false) {
  const std::vector<Stall> stalls = take();
  watcher_.reset();
  if (on_stall_ == OnStall::count) return;
  for (const Stall& stall : stalls) {
    if (on_stall_ == OnStall::raise && std::uncaught_exceptions() == exceptions_) throw Error(stall.describe());
    warn(stall.describe());
  }
}

std::vector<Stall> SyncGuard::take() { return std::exchange(watcher_->stalls, {}); }

SyncCounts SyncGuard::counts() const { return watcher_->counts; }

detail::HostWork::HostWork() noexcept {
  StallWatcher::for_each([](StallWatcher& watcher) { ++watcher.unwatched; });
}

detail::HostWork::~HostWork() {
  StallWatcher::for_each([](StallWatcher& watcher) { --watcher.unwatched; });
}

AllowSync::AllowSync() noexcept {
  detail::OpWatcher::announce_host_work("it reads a value under AllowSync, or asks a metric for one");
  detail::StallWatcher::for_each([](detail::StallWatcher& watcher) {
    if (watcher.unwatched == 1) ++watcher.counts.requested;
  });
}

}  // namespace kindling
