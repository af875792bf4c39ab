#include <kindling/engine/detail/attachments.hpp>

#include <utility>

#include <c10/util/ScopeExit.h>

namespace kindling::detail {

Handle Attachments::note_addition(Handle handle) {
  if (current_ != nullptr) current_->additions.push_back(handle);
  return handle;
}

Handle Attachments::note_remover(std::function<void()> remover) {
  return note_addition(Handle([alive = lifetime(), remove = std::move(remover)] {
    if (!alive.expired()) remove();
  }));
}

Handle Attachments::add(Entry entry, const std::function<void()>& attach, std::function<void()> on_removal) {
  if (!entry.object) throw InputError("cannot attach a null pointer");
  for (const auto& other : entries_) {
    if (other->object == entry.object && other->type == entry.type && other->is_alive())
      throw InputError("this ", entry.name, " is already attached to the engine");
  }
  const auto added = entries_.emplace_back(std::make_shared<Entry>(std::move(entry)));
  Handle handle = note_remover([this, weak = std::weak_ptr(added), finish = std::move(on_removal)] {
    const auto target = weak.lock();
    if (!target) return;
    std::erase(entries_, target);
    for (const Handle& addition : std::exchange(target->additions, {})) addition.remove();
    finish();
  });
  const auto restore_outer = c10::make_scope_exit([this, outer = current_] { current_ = outer; });
  current_ = added.get();
  try {
    attach();
  } catch (...) {
    handle.remove();
    throw;
  }
  return handle;
}

}  // namespace kindling::detail
