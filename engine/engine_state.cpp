// Saving and loading a whole run.
#include <kindling/engine/detail/rank_state.hpp>
#include <kindling/engine/device/generators.hpp>
#include <kindling/engine/engine.hpp>

namespace kindling {
namespace {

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
  parts_.step_writes.require_saved(parts_);
  const AllowSync deliberate;
  StateDict state;
  state.nest("engine", loop_.save());
  state.nest("values", parts_.values.save());
  state.nest("objects", parts_.tracked.save());
  state.nest("parameters", Model(nullptr, parts_.tracked.untracked_parameters()).save());
  state.nest("generators", save_generators());
  return detail::join_rank_states(state, group());
}

void Engine::load(const StateDict& state) {
  if (loop_.is_driving() && event() != started)
    throw Error("load() must come before a run, or from a handler of `started`");
  if (!state.contains("engine/due")) throw InputError("this state was not saved by an engine");
  const AllowSync deliberate;
  // No object can promise to check before it changes, so a failure is undone.
  const StateDict objects = parts_.tracked.save();
  const Model untracked(nullptr, parts_.tracked.untracked_parameters());
  const StateDict parameters = untracked.save();
  const StateDict values = parts_.values.save();
  const StateDict generators = save_generators();
  const auto [own, absorbed_values] = detail::rank_state_for(state, group());
  try {
    parts_.tracked.load(own.child("objects"));
    load_untracked(untracked, own.child("parameters"));
    parts_.values.load(own.child("values"));
    for (const StateDict& other : absorbed_values) parts_.values.merge(other);
    load_generators(own.child("generators"));
    loop_.load(own.child("engine"));
  } catch (...) {
    parts_.tracked.load(objects);
    untracked.load(parameters);
    parts_.values.load(values);
    load_generators(generators);
    throw;
  }
}

}  // namespace kindling
