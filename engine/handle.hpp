#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>

namespace kindling {

/// Within one event, handlers run stage by stage, and within a stage in the order added.
enum class Stage {
  step,        ///< Work that belongs to the step, such as flushing an accumulation window. Metrics update before it.
  guard,       ///< Checks that the run is sound, before anything is made of it.
  evaluation,  ///< Validation, so that all that follows sees fresh values.
  ordinary,
  logging,
  checkpoint,
};

struct HandlerOptions {
  Stage stage = Stage::ordinary;
  /// What diagnostics call the handler.
  std::string name{};
};

/// Removes what `Engine::on` or `Engine::attach` added. It may be dropped, copied, or kept past the engine's end.
class Handle {
 public:
  Handle() = default;
  explicit Handle(std::function<void()> remover) : remover_(std::move(remover)) {}

  /// Takes effect at once, also during a firing. A second call does nothing.
  void remove() const {
    if (remover_) remover_();
  }

 private:
  std::function<void()> remover_;
};

/// A Handle that removes its handler at the end of its scope.
class [[nodiscard]] ScopedHandle {
 public:
  ScopedHandle(Handle handle) noexcept : handle_(std::move(handle)) {}
  ScopedHandle(const ScopedHandle&) = delete;
  ScopedHandle& operator=(const ScopedHandle&) = delete;
  ~ScopedHandle() { handle_.remove(); }

 private:
  Handle handle_;
};

/// A Handle that also shares the ownership of the attached object.
template <class T>
class Attached : public Handle {
 public:
  Attached(Handle handle, std::shared_ptr<T> object) : Handle(std::move(handle)), object_(std::move(object)) {}
  T* operator->() const noexcept { return object_.get(); }
  T& operator*() const noexcept { return *object_; }

 private:
  std::shared_ptr<T> object_;
};

}  // namespace kindling
