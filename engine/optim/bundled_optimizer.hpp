#pragma once

#include <optional>
#include <string>
#include <vector>

#include <kindling/engine/kernels/detail/update_rule.hpp>
#include <kindling/engine/optim/optimizer.hpp>

namespace kindling {

/// Different settings for some of the parameters. A parameter belongs to the first group that matches it, or else to
/// group 0, which has the optimizer's own settings. So the groups that you list are numbered from 1.
struct ParameterGroup {
  /// A pattern, as for `freeze`: a layer's name, a name in which `*` stands for any text, or "backbone". It matches a
  /// tied weight under any of its names.
  std::string match;
  std::optional<double> lr{};
  std::optional<double> weight_decay{};
};

namespace detail {

/// The base of Kindling's optimizers. It provides groups, state saved by name, sparse gradients, and step counts and
/// learning rates on the device. An optimizer that has no kernel in LibTorch derives from RuleOptimizer.
class BundledOptimizer : public Optimizer {
 public:
  void step() final { step_unless({}); }
  void step_unless(const at::Tensor& skip) final;

  [[nodiscard]] const NamedTensors& parameters() const final { return parameters_; }
  [[nodiscard]] size_t groups() const final { return groups_.size(); }
  [[nodiscard]] bool capturable() const final { return true; }
  [[nodiscard]] StateDict save() const final;
  /// Matches state to parameters by name, and changes nothing unless all of it fits.
  void load(const StateDict& state) final;

  /// How many tensors of its own size each trained parameter has as state.
  [[nodiscard]] size_t moment_count() const noexcept { return moments_.size(); }

  /// Optional: the same arithmetic for Kindling's own kernels. Without it, the update is left to `apply`.
  [[nodiscard]] virtual std::optional<RuleSettings> rule_settings() const { return std::nullopt; }
  /// For a fused CPU step: counts a step for the parameters at those indices of `parameters()`, and describes their
  /// updates in `updates`.
  void begin_host_step(const std::vector<size_t>& places, std::vector<HostUpdate>& updates);
  /// The same for a fused step on a device, whose kernel counts the step.
  [[nodiscard]] std::vector<DeviceUpdate> begin_device_step(const std::vector<size_t>& places);

 protected:
  /// A tensor of state that each parameter has.
  struct Moment {
    const char* name;
    double initial = 0;
  };

  /// The arguments of one kernel call: parameters of one group, device and dtype, that all have a gradient.
  struct Call {
    std::vector<at::Tensor> parameters;
    std::vector<at::Tensor> gradients;
    /// For each Moment, a tensor per parameter.
    std::vector<std::vector<at::Tensor>> moments;
    /// 0-dim float32, and already counting this step.
    std::vector<at::Tensor> steps;
    at::Tensor lr;
    double weight_decay = 0;
    std::optional<at::Tensor> skip;

    /// Empty for a Moment that the optimizer does not keep.
    [[nodiscard]] at::TensorList moment(size_t i) const { return i < moments.size() ? moments[i] : at::TensorList(); }
  };

  BundledOptimizer(const NamedTensors& parameters, double lr, double weight_decay,
                   const std::vector<ParameterGroup>& groups, std::vector<Moment> moments);
  virtual void apply(const Call& call) const = 0;
  /// Takes the step in Kindling's own kernel, which needs `rule_settings` and float32 on the CPU. Otherwise false.
  [[nodiscard]] bool apply_kernel(const Call& call) const;
  /// Whether a row's update depends on that row alone, so that a sparse gradient can touch just its own rows.
  [[nodiscard]] virtual bool updates_rows_separately() const { return true; }

 private:
  struct Group {
    double lr;
    double weight_decay;
    std::string match{};
  };
  struct Slot {
    std::string name;
    at::Tensor parameter;
    size_t group;
    /// Created at the first step, so that a frozen parameter has none.
    std::vector<at::Tensor> moments{};
    /// Views into the bucket's `counts` and `steps`.
    at::Tensor count{};
    at::Tensor step{};
    /// The bucket's.
    at::Tensor lr{};
  };
  /// The slots of one group, device and dtype.
  struct Bucket {
    size_t group;
    at::TensorOptions options;
    std::vector<size_t> slots{};
    /// The kernels need float32 step counts, which stop growing at 2^24, so the true counts are kept as int64.
    at::Tensor counts{};
    at::Tensor steps{};
    at::Tensor lr{};
  };

  [[nodiscard]] double group_lr(size_t group) const final { return groups_.at(group).lr; }
  void set_group_lr(size_t group, double lr) final;
  [[nodiscard]] std::string moment_names() const;
  void group_by_whole_names();
  void place();
  void lay_out_moments(Slot& slot) const;
  void step_bucket(const Bucket& bucket, const at::Tensor& skip);

  NamedTensors parameters_;
  std::vector<Group> groups_;
  std::vector<Moment> moments_;
  std::vector<Slot> slots_;
  std::vector<Bucket> buckets_;
  bool groups_by_whole_names_ = false;
};

}  // namespace detail
}  // namespace kindling
