#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

#include <kindling/engine/base/error.hpp>

namespace kindling {

/// A base class for objects that others keep a reference to. The holder of the reference can detect that the object has
/// been destroyed.
class Borrowable {
 public:
  /// Expires with this object.
  [[nodiscard]] std::weak_ptr<void> lifetime() const noexcept { return token_; }

 protected:
  Borrowable() = default;
  // A token stands for an address, so it is neither copied nor moved.
  Borrowable(const Borrowable& /*other*/) {}
  Borrowable& operator=(const Borrowable& /*other*/) noexcept { return *this; }  // NOLINT(*-self-assignment)
  ~Borrowable() = default;

 private:
  std::shared_ptr<void> token_ = std::make_shared<char>();
};

namespace detail {

/// An object that is owned or borrowed. Using a Borrowable that is gone throws.
template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(std::shared_ptr<T> owned) : object_(owned.get()), owner_(std::move(owned)) {}
  Ref(T& borrowed, const char* what) : object_(std::addressof(borrowed)), what_(what) {
    if constexpr (std::is_base_of_v<Borrowable, T>) {
      lifetime_ = borrowed.lifetime();
      watched_ = true;
    }
  }

  explicit operator bool() const noexcept { return object_ != nullptr && !(watched_ && lifetime_.expired()); }
  T* operator->() const { return std::addressof(**this); }
  T& operator*() const {
    if (!*this) throw Error(what_, " was destroyed while it was still in use; declare it before whatever uses it");
    return *object_;
  }

 private:
  T* object_ = nullptr;
  std::shared_ptr<T> owner_;
  std::weak_ptr<void> lifetime_;
  const char* what_ = "an object";
  bool watched_ = false;
};

/// Borrows an lvalue and takes over an rvalue.
template <class T>
Ref<std::remove_reference_t<T>> keep(T&& object, const char* what) {
  if constexpr (std::is_lvalue_reference_v<T>) {
    return {object, what};
  } else {
    return std::make_shared<T>(std::forward<T>(object));
  }
}

}  // namespace detail
}  // namespace kindling
