// Saving and loading the place that a run has reached.
#include <array>
#include <limits>

#include <kindling/engine/detail/run_loop.hpp>

namespace kindling::detail {
namespace {

constexpr std::array saved_counters{std::pair{"epoch", &State::epoch}, std::pair{"iteration", &State::iteration},
                                    std::pair{"epoch_iteration", &State::epoch_iteration},
                                    std::pair{"global_step", &State::global_step}};
constexpr std::array saved_limits{std::pair{"limits/epochs", &Limits::epochs},
                                  std::pair{"limits/iterations", &Limits::iterations},
                                  std::pair{"limits/epoch_length", &Limits::epoch_length}};

// The handlers that are still due may look at the last output. Large tensors are not worth a checkpoint's room.
StateDict save_output(const Output& output) {
  constexpr int64_t most_elements = 1 << 16;
  StateDict state;
  for (const Field& field : output) {
    if (field.number) {
      state.set(field.name, *field.number);
    } else if (field.tensor.numel() <= most_elements && field.tensor.layout() == at::kStrided) {
      state.set(field.name, field.tensor);
    }
  }
  return state;
}

Output load_output(const StateDict& state) {
  Output output;
  for (const auto& [name, tensor] : state.tensors()) output.set({name, tensor});
  for (const auto& item : state.values()) output.set({item.first, state.number(item.first)});
  return output;
}

}  // namespace

StateDict RunLoop::save() const {
  StateDict loop;
  for (const auto& [name, counter] : saved_counters) loop.set(name, state_.*counter);
  for (const auto& [name, limit] : saved_limits) {
    if (state_.limits.*limit) loop.set(name, *(state_.limits.*limit));
  }
  loop.set("due", static_cast<int64_t>(due_));
  loop.set("step_path", static_cast<int64_t>(parts_.step_report.path));
  const StepPlan plan = parts_.step_plan.value_or(StepPlan{StepPath::automatic, true});
  loop.set("plan/path", static_cast<int64_t>(plan.path));
  loop.set("plan/on_cpu", plan.is_on_cpu);
  loop.set("exact", parts_.is_exact);
  loop.set("pass", position_.pass);
  // A batch that was fetched and not yet stepped on is fetched again.
  loop.set("batch", position_.batch - (holds_batch() && held_batch_ == HeldBatch::in_hand ? 1 : 0));
  loop.set("requests", static_cast<int64_t>(requests_ & (terminate_request | terminate_epoch_request)));
  if (postponed_) loop.set("postponed", std::string(postponed_->name()));
  loop.nest("firings", parts_.handlers->save());
  loop.nest("output", save_output(state_.output));
  return loop;
}

void RunLoop::load(const StateDict& saved) {
  const auto count = [&](const char* name, int64_t most = std::numeric_limits<int64_t>::max()) {
    const int64_t value = saved.integer(name);
    if (value < 0 || value > most) throw InputError("the saved \"", name, "\" is out of range: ", value);
    return value;
  };
  State state{.status = is_driving() ? Status::running : Status::idle, .output = load_output(saved.child("output"))};
  for (const auto& [name, counter] : saved_counters) state.*counter = count(name);
  for (const auto& [name, limit] : saved_limits) {
    if (saved.contains(name)) state.limits.*limit = count(name);
  }
  const auto due = static_cast<Due>(count("due", static_cast<int64_t>(Due::epoch_completed)));
  const auto path_in = [&](const char* name) {
    return static_cast<StepPath>(count(name, static_cast<int64_t>(StepPath::compiled)));
  };
  const StepPath step_path = path_in("step_path");
  // Release 0.1.0 saved only the path of its last step, and had graphs only on a GPU.
  StepPlan plan{state.iteration > 0 ? step_path : StepPath::automatic, step_path != StepPath::graph};
  if (saved.contains("plan/path")) plan = {path_in("plan/path"), saved.flag("plan/on_cpu")};
  // Releases up to 0.2.0 had only LibTorch's kernels by default.
  const bool was_exact = !saved.contains("exact") || saved.flag("exact");
  const Position position{count("pass"), count("batch")};
  const auto requests = static_cast<unsigned>(count("requests", terminate_request | terminate_epoch_request));
  const auto postponed = saved.contains("postponed") ? std::optional(Event(saved.text("postponed"))) : std::nullopt;
  parts_.handlers->load(saved.child("firings"));

  state_ = std::move(state);
  due_ = due;
  position_ = position;
  parts_.step_report.path = step_path;  // For a run that has no step left to take.
  parts_.is_exact = parts_.options.exact.value_or(was_exact);
  parts_.step_plan = plan;
  parts_.resumes_step_plan = true;
  postponed_ = postponed;
  requests_ = requests | (is_driving() ? requests_.load() : 0);
  held_batch_ = holds_batch() ? HeldBatch::lost : HeldBatch::in_hand;
  opening_ = is_driving() ? Opening::done : Opening::started_is_due;
  parts_.adapters.forget();
  if (is_driving()) apply_limits();
}

}  // namespace kindling::detail
