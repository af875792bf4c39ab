#pragma once

#include <concepts>
#include <functional>
#include <memory>

#include <kindling/engine/base/batch.hpp>
#include <kindling/engine/base/borrow.hpp>
#include <kindling/engine/base/output.hpp>
#include <kindling/engine/base/state_dict.hpp>

namespace torch::nn {
class Module;
}

namespace kindling {

class Model;

namespace detail {

/// Whether its `outputs` can have more than the prediction.
[[nodiscard]] bool may_return_loss(const Model& model);

/// The output of an ensemble in training that has its members' predictions, as `[members, N, ...]`. The loss is then
/// the mean of theirs.
inline constexpr const char* member_predictions = "member_predictions";

/// A second base class for a bundled module whose forward pass uses no number on the host that a user could change,
/// other than the options of its stock layers.
struct FixedForward {
  virtual ~FixedForward() = default;
  /// A large model spends its time inside the operators, so a replay on the CPU would only take more memory.
  [[nodiscard]] virtual bool is_large() const { return false; }
};

template <class T>
concept ModuleObject = std::convertible_to<T*, torch::nn::Module*>;

/// A module holder such as `torch::nn::Linear`, or a `shared_ptr` to a module.
template <class T>
concept ModulePointer = requires(T& pointer) {
  { pointer.operator->() } -> std::convertible_to<torch::nn::Module*>;
};

template <class T>
concept AnyModule = ModuleObject<std::remove_reference_t<T>> || ModulePointer<std::remove_cvref_t<T>>;

template <class Module, class Input, class Result>
concept MapsTo = requires(Module module, const Input& input) {
  { module.forward(input) } -> std::convertible_to<Result>;
};

/// Stands in for a `forward` that a Model cannot call.
[[noreturn]] at::Tensor refuse_forward(const Batch& batch);

/// Shares what a holder or a `shared_ptr` owns, and borrows a bare module.
template <AnyModule T>
auto share_module(T&& module) {
  if constexpr (ModuleObject<std::remove_reference_t<T>>) {
    static_assert(std::is_lvalue_reference_v<T>, "pass a module holder or a shared_ptr, not a temporary module");
    return std::shared_ptr<std::remove_reference_t<T>>(std::shared_ptr<void>(), &module);
  } else if constexpr (requires { module.ptr(); }) {
    return module.ptr();
  } else {
    return std::shared_ptr(std::forward<T>(module));
  }
}

}  // namespace detail

/// A forward function and its tensors. Copies share the model.
class Model {
 public:
  using Forward = std::function<at::Tensor(const Batch&)>;

  /// Wraps any `torch::nn` module whose `forward` takes the batch's "input", or the whole batch. The Model shares
  /// ownership of a module holder or a `shared_ptr`, but a bare module must outlive the Model. A `forward` that takes
  /// the whole batch may return an Output, which `outputs` then returns. A module with any other `forward`, or none,
  /// serves wherever only its tensors are needed, and calling its Model throws.
  template <detail::AnyModule T>
  Model(T&& module) {  // NOLINT(bugprone-forwarding-reference-overload)
    auto shared = detail::share_module(std::forward<T>(module));
    uses_own_forward_ = true;
    if constexpr (detail::MapsTo<decltype(*shared), at::Tensor, at::Tensor>) {
      *forward_ = [shared](const Batch& batch) -> at::Tensor { return shared->forward(batch["input"]); };
    } else if constexpr (detail::MapsTo<decltype(*shared), Batch, at::Tensor>) {
      *forward_ = [shared](const Batch& batch) -> at::Tensor { return shared->forward(batch); };
    } else if constexpr (detail::MapsTo<decltype(*shared), Batch, Output>) {
      outputs_ = [shared](const Batch& batch) { return shared->forward(batch); };
      *forward_ = [shared](const Batch& batch) -> at::Tensor { return shared->forward(batch)["prediction"]; };
    } else {
      *forward_ = detail::refuse_forward;
      uses_own_forward_ = false;
    }
    module_ = std::move(shared);
  }
  /// A function of the batch, and the module that it uses.
  template <detail::AnyModule T>
  Model(Forward forward, T&& module)
      : forward_(std::make_shared<Forward>(std::move(forward))),
        module_(detail::share_module(std::forward<T>(module))) {}
  /// A function of the batch, and the tensors that it uses.
  Model(Forward forward, NamedTensors tensors)
      : forward_(std::make_shared<Forward>(std::move(forward))), tensors_(std::move(tensors)) {}

  at::Tensor operator()(const Batch& batch) const { return (*forward_)(batch); }
  /// For a batch that has only this "input".
  at::Tensor operator()(const at::Tensor& input) const { return (*this)(Batch{{"input", input}}); }
  /// Runs the forward pass, and returns "prediction". A model that computes its own loss also returns "loss".
  [[nodiscard]] Output outputs(const Batch& batch) const {
    return outputs_ ? outputs_(batch) : Output{{"prediction", (*this)(batch)}};
  }

  /// The parameters, for an optimizer.
  [[nodiscard]] NamedTensors parameters() const;
  /// Parameters and buffers, named as in Python's `state_dict()`.
  [[nodiscard]] NamedTensors tensors() const;
  /// Null for a model made of plain tensors.
  [[nodiscard]] const std::shared_ptr<torch::nn::Module>& module() const noexcept { return module_; }
  /// Whether the model was made from a module alone, with no separate forward function.
  [[nodiscard]] bool uses_own_forward() const noexcept { return uses_own_forward_; }
  /// Moves the tensors in place, so an optimizer that holds them follows.
  void to(at::Device device) const;

  [[nodiscard]] StateDict save() const;
  /// Changes nothing unless all names and shapes agree.
  void load(const StateDict& state) const;

 private:
  friend bool detail::may_return_loss(const Model& model);

  std::shared_ptr<Forward> forward_ = std::make_shared<Forward>();
  /// Null unless the module returns an Output.
  std::function<Output(const Batch&)> outputs_;
  std::shared_ptr<torch::nn::Module> module_;
  NamedTensors tensors_;
  bool uses_own_forward_ = false;
};

namespace detail {

/// Whether each of some modules, and each of their submodules, is in training mode.
class ModuleModes {
 public:
  explicit ModuleModes(const std::vector<std::shared_ptr<torch::nn::Module>>& modules);
  [[nodiscard]] bool unchanged() const;
  void restore() const;

 private:
  std::vector<std::pair<std::shared_ptr<torch::nn::Module>, bool>> modes_;
};

}  // namespace detail

/// Puts modules in evaluation mode, and gives each submodule its own mode back at the end of the scope.
class EvaluationMode {
 public:
  explicit EvaluationMode(const std::vector<std::shared_ptr<torch::nn::Module>>& modules);
  EvaluationMode(const EvaluationMode&) = delete;
  EvaluationMode& operator=(const EvaluationMode&) = delete;
  ~EvaluationMode() { modes_.restore(); }

 private:
  detail::ModuleModes modes_;
};

namespace detail {
/// Puts a module that is in evaluation mode back in training mode. One that trains keeps its submodules' modes.
void ensure_training(torch::nn::Module& module);
}  // namespace detail

}  // namespace kindling
