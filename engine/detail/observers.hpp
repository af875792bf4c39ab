#pragma once

#include <memory>
#include <vector>

#include <c10/macros/Macros.h>
#include <c10/util/FunctionRef.h>

#include <kindling/engine/observer.hpp>

namespace kindling::detail {

using Observers = std::vector<std::shared_ptr<Observer>>;

void observe_all(const Observers& observers, const Engine& engine, const Activity& activity,
                 c10::function_ref<void()> work);

/// Does `work` between the observers' calls. With no observer that costs one branch.
template <class Work>
C10_ALWAYS_INLINE void observed(const Observers& observers, const Engine& engine, const Activity& activity,
                                const Work& work) {
  if (observers.empty()) [[likely]] {
    work();
  } else {
    // With copies made here, the originals need no address, and the other branch does not store them.
    observe_all(observers, engine, Activity(activity), Work(work));
  }
}

}  // namespace kindling::detail
