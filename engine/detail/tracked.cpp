#include <kindling/engine/detail/tracked.hpp>

#include <algorithm>
#include <set>

#include <kindling/engine/base/detail/names.hpp>

namespace kindling::detail {

Tracked tracked_model(const Model& model) {
  const void* identity = model.module().get();
  if (identity == nullptr && !model.tensors().empty()) identity = model.tensors().begin()->tensor.unsafeGetTensorImpl();
  return {.identity = identity,
          .save = [model] { return model.save(); },
          .load = [model](const StateDict& state) { model.load(state); },
          .model = model,
          .variety = model.module() ? 0 : model.tensors().size()};
}

Tracked tracked_optimizer(const OptimizerRef& optimizer) {
  return {optimizer->identity(), [optimizer] { return optimizer->save(); },
          [optimizer](const StateDict& state) { optimizer->load(state); }, std::nullopt, optimizer};
}

std::string as_key(std::string_view name) {
  std::string key;
  for (const char letter : name) {
    key += letter == '/' ? "%2F" : (letter == '%' ? "%25" : std::string(1, letter));
  }
  return key;
}

std::string TrackedSet::unused_name(const std::string& name) const {
  std::string candidate = name;
  for (int n = 2; find_named(objects_, candidate) != nullptr; ++n) candidate = c10::str(name, '_', n);
  return candidate;
}

bool TrackedSet::add(Tracked tracked) {
  std::erase_if(objects_, std::mem_fn(&Tracked::lapsed));
  const auto same = std::ranges::find_if(objects_, [&](const Tracked& other) { return other.is(tracked); });
  if (tracked.automatic) {
    if (same != objects_.end()) return false;
    tracked.name = unused_name(tracked.name);
  } else if (Tracked* holder = find_named(objects_, tracked.name); holder && !holder->is(tracked)) {
    if (!holder->automatic) throw InputError("another object is already tracked as \"", tracked.name, "\"");
    holder->name = unused_name(holder->name);
  }
  const bool is_new = same == objects_.end();
  (is_new ? objects_.emplace_back() : *same) = std::move(tracked);
  return is_new;
}

void TrackedSet::remove(const void* identity) {
  std::erase_if(objects_, [&](const Tracked& tracked) { return tracked.identity == identity; });
}

std::vector<std::shared_ptr<torch::nn::Module>> TrackedSet::modules() const {
  std::vector<std::shared_ptr<torch::nn::Module>> result;
  for (const Tracked& tracked : objects_) {
    if (tracked.model && tracked.model->module()) result.push_back(tracked.model->module());
  }
  return result;
}

std::vector<std::pair<std::string, OptimizerRef>> TrackedSet::optimizers() const {
  std::vector<std::pair<std::string, OptimizerRef>> result;
  for (const Tracked& tracked : objects_) {
    if (tracked.optimizer) result.emplace_back(tracked.name, *tracked.optimizer);
  }
  return result;
}

NamedTensors TrackedSet::weights() const {
  const bool has_several =
      std::ranges::count_if(objects_, [](const Tracked& each) { return each.model.has_value(); }) > 1;
  NamedTensors result;
  for (const Tracked& tracked : objects_) {
    for (const auto& [key, tensor] : tracked.model ? tracked.model->tensors() : NamedTensors())
      result.add(has_several ? c10::str(tracked.name, '.', key) : key, tensor);
  }
  return result;
}

NamedTensors TrackedSet::untracked_parameters() const {
  std::set<const void*> held;
  for (const NamedTensor& each : weights()) held.insert(each.tensor.unsafeGetTensorImpl());
  NamedTensors result;
  for (const auto& [name, optimizer] : optimizers()) {
    for (const auto& [key, tensor] : optimizer->parameters()) {
      if (held.insert(tensor.unsafeGetTensorImpl()).second) result.add(c10::str(as_key(name), '/', key), tensor);
    }
  }
  return result;
}

StateDict TrackedSet::save() const {
  StateDict state;
  for (const Tracked& tracked : objects_) {
    if (tracked.lapsed()) continue;
    state.nest(as_key(tracked.name), tracked.save());
    // Tells an object with no state from one that was not there.
    state.set(as_key(tracked.name), std::string(tracked.is_named_by_type ? "type" : "name"));
  }
  return state;
}

// State under a type's spelling may be that very handler's, from another compiler or from before it was renamed.
void TrackedSet::require_claimed(const StateDict& state, const std::string& without_state) const {
  for (const auto& entry : state.values()) {
    const std::string& key = entry.first;
    const auto claims = [&](const Tracked& each) { return !each.lapsed() && as_key(each.name) == key; };
    if (key.find('/') != std::string::npos || std::ranges::any_of(objects_, claims)) continue;
    // Releases up to 0.2.0 did not say which it is. Their own names have only small letters, digits and underscores.
    const auto* kind = std::get_if<std::string>(&entry.second);
    const bool is_type = kind != nullptr
                             ? *kind == "type"
                             : key.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos;
    if (!is_type) continue;
    throw InputError("the saved run has no state for \"", without_state,
                     "\", and nothing claims its state of the type \"", key,
                     "\". If these are one handler, give it `static constexpr std::string_view name = \"", key,
                     "\"`. If not, remove the old handler in one resume, and add the new one in the next");
  }
}

void TrackedSet::load(const StateDict& state) const {
  for (const Tracked& tracked : objects_) {
    if (tracked.lapsed()) continue;
    if (!state.contains(as_key(tracked.name))) {
      // A handler may be new since the save. A model or an optimizer never is.
      if (tracked.automatic && !tracked.model && !tracked.optimizer) {
        require_claimed(state, tracked.name);
        warn(c10::str("the saved run has no state for \"", tracked.name, "\", which starts afresh"));
        continue;
      }
      throw InputError("the saved run has no state for \"", tracked.name, "\"");
    }
    try {
      tracked.load(state.child(as_key(tracked.name)));
    } catch (const InputError& error) {
      throw InputError("cannot load \"", tracked.name, "\": ", error.what());
    }
  }
}

}  // namespace kindling::detail
