#include <kindling/engine/detail/observers.hpp>

#include <span>

namespace kindling::detail {
namespace {

void observe_with(std::span<const std::shared_ptr<Observer>> observers, const Engine& engine, const Activity& activity,
                  c10::function_ref<void()> work) {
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

}  // namespace

void observe_all(const Observers& observers, const Engine& engine, const Activity& activity,
                 c10::function_ref<void()> work) {
  observe_with(Observers(observers), engine, activity, work);  // A copy, since the work may add or remove one.
}

}  // namespace kindling::detail
