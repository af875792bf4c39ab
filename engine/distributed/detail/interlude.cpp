#include <kindling/engine/distributed/detail/interlude.hpp>

#include <utility>

#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>

#include <kindling/engine/device/sync_guard.hpp>
#include <kindling/engine/distributed/process_group.hpp>

namespace kindling::detail {
namespace {

thread_local InterludeScope* interlude_scope = nullptr;

}  // namespace

std::string run_interlude(const Interlude& interlude) {
  if (interlude_scope == nullptr) return interlude();
  // What it does is no part of the trace.
  const at::DisableRecordFunctionGuard unwatched;
  const HostWork may_wait;
  InterludeScope* const scope = std::exchange(interlude_scope, nullptr);
  const auto restore = c10::make_scope_exit([scope] { interlude_scope = scope; });
  return scope->handler_(interlude);
}

void RecordedInterlude::replay() const {
  if (interlude() == answer) return;
  throw RankFailure(
      "another rank has gradients for other parameters than when this rank's step was recorded; change the model on "
      "all ranks alike, or run the step eagerly");
}

InterludeScope::InterludeScope(Handler handler)
    : handler_(std::move(handler)), outer_(std::exchange(interlude_scope, this)) {}

InterludeScope::~InterludeScope() { interlude_scope = outer_; }

void InterludeScope::note_collective() noexcept {
  if (interlude_scope != nullptr) interlude_scope->has_stray_collective_ = true;
}

}  // namespace kindling::detail
