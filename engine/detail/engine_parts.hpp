#pragma once

#include <functional>
#include <list>
#include <memory>

#include <kindling/engine/base/detail/replayable.hpp>
#include <kindling/engine/data/detail/adapters.hpp>
#include <kindling/engine/detail/attachments.hpp>
#include <kindling/engine/detail/handler_table.hpp>
#include <kindling/engine/detail/metric_set.hpp>
#include <kindling/engine/detail/read_queue.hpp>
#include <kindling/engine/detail/save_participant.hpp>
#include <kindling/engine/detail/step_writes.hpp>
#include <kindling/engine/detail/tracked.hpp>
#include <kindling/engine/engine_options.hpp>
#include <kindling/engine/state.hpp>

namespace kindling {
class Update;
}

namespace kindling::detail {

/// The path that was chosen for a run's steps. The StepReport may differ, as during a warm-up.
struct StepPlan {
  StepPath path;
  bool is_on_cpu;
};

/// Why a warm-up has failed. The ranks tell each other after the step, so that none replays what another cannot.
struct ReplayRefusal {
  std::string own;
  std::string of_other_rank;
};

/// What an engine has been given. The Engine fills it, and its RunLoop works on it.
struct EngineParts {
  explicit EngineParts(EngineOptions given) : options(std::move(given)) {}

  EngineOptions options;
  State state;
  std::function<void(Engine&, const Batch&, Output&)> step;
  bool is_exact = options.exact.value_or(false);
  StepReport step_report;
  std::optional<StepPlan> step_plan;
  /// Whether `step_plan` has been loaded, and no step has been planned since.
  bool resumes_step_plan = false;
  /// Whether a CapturedStep records the step, so that a ready-made step inside it must show its operators.
  bool is_step_recorded = false;
  ReplayRefusal replay_refusal;
  std::shared_ptr<HandlerTable> handlers = std::make_shared<HandlerTable>();
  Attachments attachments;
  Observers observers;
  MetricSet values;
  ReadQueue reads;
  TrackedSet tracked;
  StepWrites step_writes;
  AdapterCache adapters;
  /// Scopes that end when the run has stopped, after its last handler.
  std::list<ScopedHandle> run_scopes;

  // Users attach handlers one by one, in any order. Those that others work with sign up here.
  Roster<Update> updates;
  Roster<Replayable> replayables;
  Roster<SaveParticipant> save_participants;
};

/// For Kindling's own steps and handlers.
EngineParts& parts_of(Engine& engine) noexcept;
const EngineParts& parts_of(const Engine& engine) noexcept;

}  // namespace kindling::detail
