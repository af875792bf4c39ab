// Saving and loading a whole run.
#include <kindling/engine/detail/rank_state.hpp>
#include <kindling/engine/device/generators.hpp>
#include <kindling/engine/engine.hpp>

namespace kindling {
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

void load_untracked(const Model& untracked, const StateDict& saved) {
  if (untracked.tensors().empty()) return;
  if (!saved.empty()) return untracked.load(saved);
  // Release 0.1.0 saved none, and a program may restore them by itself.
  warn(
      "the saved run has an optimizer's state, but its parameters were not tracked, so they keep their present values");
}

}  // namespace

StateDict Engine::save() const {
  require_untimed("save()");
  const AllowSync deliberate;
  StateDict loop;
  for (const auto& [name, counter] : saved_counters) loop.set(name, state_.*counter);
  for (const auto& [name, limit] : saved_limits) {
    if (state_.limits.*limit) loop.set(name, *(state_.limits.*limit));
  }
  loop.set("due", static_cast<int64_t>(due_));
  loop.set("step_path", static_cast<int64_t>(step_report_.path));
  loop.set("pass", position_.pass);
  // A batch that was fetched and not yet stepped on is fetched again.
  loop.set("batch", position_.batch - (holds_batch() && !refetch_due_ ? 1 : 0));
  loop.set("requests", static_cast<int64_t>(requests_ & (terminate_request | terminate_epoch_request)));
  if (postponed_) loop.set("postponed", std::string(postponed_->name()));
  loop.nest("firings", handlers_->save());
  loop.nest("output", save_output(state_.output));

  StateDict state;
  state.nest("engine", loop);
  state.nest("values", values_.save());
  state.nest("objects", tracked_.save());
  state.nest("parameters", Model(nullptr, tracked_.untracked_parameters()).save());
  state.nest("generators", save_generators());
  return detail::join_rank_states(state, group());
}

void Engine::load(const StateDict& state) {
  if (driving_ && event() != started) throw Error("load() must come before a run, or from a handler of `started`");
  if (!state.contains("engine/due")) throw InputError("this state was not saved by an engine");
  const AllowSync deliberate;
  // No object can promise to check before it changes, so a failure is undone.
  const StateDict objects = tracked_.save();
  const Model untracked(nullptr, tracked_.untracked_parameters());
  const StateDict parameters = untracked.save();
  const StateDict values = values_.save();
  const StateDict generators = save_generators();
  const auto [own, absorbed_values] = detail::rank_state_for(state, group());
  try {
    tracked_.load(own.child("objects"));
    load_untracked(untracked, own.child("parameters"));
    values_.load(own.child("values"));
    for (const StateDict& other : absorbed_values) values_.merge(other);
    load_generators(own.child("generators"));
    restore(own.child("engine"));
  } catch (...) {
    tracked_.load(objects);
    untracked.load(parameters);
    values_.load(values);
    load_generators(generators);
    throw;
  }
}

// Reads all of `loop` before it changes anything.
void Engine::restore(const StateDict& loop) {
  const auto count = [&](const char* name, int64_t most = std::numeric_limits<int64_t>::max()) {
    const int64_t value = loop.integer(name);
    if (value < 0 || value > most) throw InputError("the saved \"", name, "\" is out of range: ", value);
    return value;
  };
  State state{.status = driving_ ? Status::running : Status::idle, .output = load_output(loop.child("output"))};
  for (const auto& [name, counter] : saved_counters) state.*counter = count(name);
  for (const auto& [name, limit] : saved_limits) {
    if (loop.contains(name)) state.limits.*limit = count(name);
  }
  const auto due = static_cast<Due>(count("due", static_cast<int64_t>(Due::epoch_completed)));
  const auto step_path = static_cast<StepPath>(count("step_path", static_cast<int64_t>(StepPath::graph)));
  const Position position{count("pass"), count("batch")};
  const auto requests = static_cast<unsigned>(count("requests", terminate_request | terminate_epoch_request));
  const auto postponed = loop.contains("postponed") ? std::optional(Event(loop.text("postponed"))) : std::nullopt;
  handlers_->load(loop.child("firings"));

  state_ = std::move(state);
  due_ = due;
  position_ = position;
  step_report_.path = step_path;  // For a run that has no step left to take.
  postponed_ = postponed;
  requests_ = requests | (driving_ ? requests_.load() : 0);
  refetch_due_ = holds_batch();
  start_due_ = !driving_;
  adapters_.forget();
  if (driving_) apply_limits();
}

}  // namespace kindling
