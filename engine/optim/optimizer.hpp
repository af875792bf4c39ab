#pragma once

#include <concepts>
#include <memory>
#include <vector>

#include <kindling/engine/base/borrow.hpp>
#include <kindling/engine/base/state_dict.hpp>

namespace torch::optim {
class Optimizer;
}

namespace kindling {

/// What steps and schedules need of an optimizer.
class Optimizer : public Borrowable {
 public:
  virtual ~Optimizer() = default;

  /// Updates each parameter that has a gradient.
  virtual void step() = 0;
  /// Like `step`, but does nothing if the 0-dim float32 `skip` is 1. The host does not read the flag.
  virtual void step_unless(const at::Tensor& skip) = 0;
  /// Drops the gradients, so that the next backward pass need not add to zeros.
  void zero_grad() const;

  [[nodiscard]] virtual const NamedTensors& parameters() const = 0;
  /// The gradients that are defined, to be read or changed in place. For a sparse gradient this gives its values,
  /// summed by row.
  [[nodiscard]] std::vector<at::Tensor> gradients() const;

  /// The number of parameter groups.
  [[nodiscard]] virtual size_t groups() const = 0;
  [[nodiscard]] double lr(size_t group = 0) const { return group_lr(group); }
  void set_lr(double lr, size_t group);
  /// Sets the learning rate of every group.
  void set_lr(double lr);

  [[nodiscard]] virtual StateDict save() const = 0;
  virtual void load(const StateDict& state) = 0;
  /// Whether all that changes between steps is on the device, so that a graph can replay one.
  [[nodiscard]] virtual bool capturable() const { return false; }
  /// Equal for two views of one optimizer.
  [[nodiscard]] virtual const void* identity() const { return this; }

 protected:
  [[nodiscard]] virtual double group_lr(size_t group) const = 0;
  virtual void set_group_lr(size_t group, double lr) = 0;
};

/// One of our optimizers or a stock `torch::optim` one: borrowed by reference, or shared by `shared_ptr`.
class OptimizerRef : public detail::Ref<Optimizer> {
 public:
  OptimizerRef(Optimizer& optimizer) : Ref(optimizer, "the optimizer") {}
  OptimizerRef(torch::optim::Optimizer& optimizer);
  template <std::derived_from<Optimizer> T>
  OptimizerRef(std::shared_ptr<T> optimizer) : Ref(std::move(optimizer)) {}
  template <class T>
    requires std::convertible_to<T*, torch::optim::Optimizer*>
  OptimizerRef(std::shared_ptr<T> optimizer) : Ref(adapt(std::move(optimizer))) {}

 private:
  static std::shared_ptr<Optimizer> adapt(std::shared_ptr<torch::optim::Optimizer> optimizer);
};

namespace detail {
/// Throws if `save()` is bound to fail once the optimizer has taken a step.
void require_savable(const Optimizer& optimizer);
}  // namespace detail

}  // namespace kindling
