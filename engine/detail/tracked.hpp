#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <kindling/engine/base/model.hpp>
#include <kindling/engine/base/state_dict.hpp>
#include <kindling/engine/optim/optimizer.hpp>

namespace kindling::detail {

/// An object whose state is part of a run's.
struct Tracked {
  const void* identity = nullptr;
  std::function<StateDict()> save{};
  std::function<void(const StateDict&)> load{};
  std::optional<Model> model{};
  std::optional<OptimizerRef> optimizer{};
  std::string name{};
  /// Whether Kindling chose the name, rather than the user.
  bool automatic = false;
  /// Whether the name is the spelling of its type, which is up to the compiler.
  bool is_named_by_type = false;
  /// Set for a borrowed handler and what it tracks, which are forgotten when it is gone.
  std::optional<std::weak_ptr<void>> lifetime{};

  /// Tells an object from its first member, and tensors from the first of them, which have the same `identity`.
  size_t variety = 0;

  [[nodiscard]] bool is(const Tracked& other) const { return identity == other.identity && variety == other.variety; }
  [[nodiscard]] bool lapsed() const { return lifetime && lifetime->expired(); }
};

Tracked tracked_model(const Model& model);
Tracked tracked_optimizer(const OptimizerRef& optimizer);

template <class T>
concept SharedPointer = std::same_as<T, std::shared_ptr<typename T::element_type>>;

template <class T>
Tracked tracked_object(const Ref<T>& object) {
  const T& target = *object;
  return {.identity = &target,
          .save = [object] { return object->save(); },
          .load = [object](const StateDict& state) { object->load(state); },
          .variety = typeid(target).hash_code()};
}

template <class T>
Tracked make_tracked(T&& object) {
  using Plain = std::remove_cvref_t<T>;
  if constexpr (std::same_as<Plain, Model>) {
    return tracked_model(object);
  } else if constexpr (AnyModule<T>) {
    return tracked_model(Model(nullptr, std::forward<T>(object)));
  } else if constexpr (std::same_as<Plain, NamedTensors>) {
    return tracked_model(Model(nullptr, object));
  } else if constexpr (std::same_as<Plain, at::Tensor>) {
    return tracked_model(Model(nullptr, NamedTensors{{"tensor", object}}));
  } else if constexpr (std::convertible_to<T, OptimizerRef>) {
    return tracked_optimizer(std::forward<T>(object));
  } else if constexpr (SharedPointer<Plain>) {
    return tracked_object(Ref(std::forward<T>(object)));
  } else {
    static_assert(Stateful<Plain>, "a tracked object needs `StateDict save() const` and `void load(const StateDict&)`");
    return tracked_object(keep(std::forward<T>(object), "a tracked object"));
  }
}

/// The tracked objects of one engine.
class TrackedSet {
 public:
  /// An object that is tracked already keeps one entry, under the name that the user gave it. Returns whether it is
  /// new.
  bool add(Tracked tracked);
  void remove(const void* identity);
  [[nodiscard]] const std::vector<Tracked>& objects() const noexcept { return objects_; }
  [[nodiscard]] std::vector<std::shared_ptr<torch::nn::Module>> modules() const;
  [[nodiscard]] std::vector<std::pair<std::string, OptimizerRef>> optimizers() const;
  [[nodiscard]] NamedTensors weights() const;
  /// The optimizers' parameters that none of the models holds, as OPTIMIZER/NAME.
  [[nodiscard]] NamedTensors untracked_parameters() const;
  [[nodiscard]] StateDict save() const;
  void load(const StateDict& state) const;

 private:
  void require_claimed(const StateDict& state, const std::string& without_state) const;
  [[nodiscard]] std::string unused_name(const std::string& name) const;

  std::vector<Tracked> objects_;
};

/// A name as one level of a StateDict's keys, so that "a" and "a/b" stay apart.
std::string as_key(std::string_view name);

}  // namespace kindling::detail
