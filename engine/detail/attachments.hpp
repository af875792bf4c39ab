#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <typeindex>
#include <vector>

#include <kindling/engine/base/borrow.hpp>
#include <kindling/engine/handle.hpp>

namespace kindling::detail {

/// The objects that have signed up for one role in an engine. One that has been destroyed drops out.
template <class T>
class Roster {
 public:
  void add(T& member, const Borrowable& owner) { members_.emplace_back(&member, owner.lifetime()); }
  void remove(const T* member) {
    std::erase_if(members_, [&](const auto& each) { return each.first == member; });
  }

  [[nodiscard]] bool contains(const T* member) const {
    return std::ranges::any_of(members_,
                               [&](const auto& each) { return each.first == member && !each.second.expired(); });
  }
  [[nodiscard]] std::vector<T*> members() const {
    std::vector<T*> alive;
    for (const auto& [member, lifetime] : members_) {
      if (!lifetime.expired()) alive.push_back(member);
    }
    return alive;
  }

 private:
  std::vector<std::pair<T*, std::weak_ptr<void>>> members_;
};

/// The objects that are attached to an engine. All that one adds in its `attach` is removed again with it.
class Attachments : public Borrowable {
 public:
  struct Entry {
    std::type_index type;
    std::string name;
    std::shared_ptr<void> object;
    /// Set for an object that is borrowed.
    std::optional<std::weak_ptr<void>> lifetime;
    std::vector<Handle> additions{};

    [[nodiscard]] bool is_alive() const { return !lifetime || !lifetime->expired(); }
  };

  /// Calls `attach`. The handle removes the object and its additions, and calls `on_removal`.
  Handle add(Entry entry, const std::function<void()>& attach, std::function<void()> on_removal);
  /// The object whose `attach` is running, or null.
  [[nodiscard]] const Entry* current() const noexcept { return current_; }

  /// Makes the handle one of the current object's additions, if there is such an object.
  Handle note_addition(Handle handle);
  /// The same for a function, which is not called once the engine is gone.
  Handle note_remover(std::function<void()> remover);

  /// Only an object that has itself been given to `Engine::attach` joins, and not a part of another one.
  template <class Role, class T>
  void sign_up(Roster<Role>& roster, T& object) {
    if (current_ == nullptr || current_->type != typeid(T) || current_->object.get() != &object) return;
    Role& member = object;
    roster.add(member, object);
    note_remover([&roster, &member] { roster.remove(&member); });
  }

  template <class T>
  [[nodiscard]] std::vector<T*> of_type() const {
    std::vector<T*> found;
    for (const auto& entry : entries_) {
      if (entry->type == typeid(T) && entry->is_alive()) found.push_back(static_cast<T*>(entry->object.get()));
    }
    return found;
  }

 private:
  std::vector<std::shared_ptr<Entry>> entries_;
  Entry* current_ = nullptr;
};

}  // namespace kindling::detail
