#pragma once

#include <memory>
#include <span>
#include <vector>

#include <kindling/engine/observer.hpp>

namespace kindling::detail {

using Observers = std::vector<std::shared_ptr<Observer>>;

template <class Work>
void observe_with(std::span<const std::shared_ptr<Observer>> observers, const Engine& engine, const Activity& activity,
                  const Work& work) {
  if (observers.empty()) return work();
  observers.front()->enter(engine, activity);
  try {
    observe_with(observers.subspan(1), engine, activity, work);
  } catch (...) {
    observers.front()->leave(engine, activity, /*failed=*/true);
    throw;
  }
  observers.front()->leave(engine, activity, /*failed=*/false);
}

/// Does `work` between the observers' calls. With no observer that costs one branch.
template <class Work>
void observed(const Observers& observers, const Engine& engine, const Activity& activity, const Work& work) {
  if (observers.empty()) [[likely]] {
    work();
  } else {
    observe_with(Observers(observers), engine, activity, work);  // A copy, since the work may add or remove one.
  }
}

}  // namespace kindling::detail
