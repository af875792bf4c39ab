#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <kindling/engine/base/batch.hpp>
#include <kindling/engine/base/detail/replayable.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/base/output.hpp>
#include <kindling/engine/base/state_dict.hpp>
#include <kindling/engine/base/value.hpp>
#include <kindling/engine/device/readback.hpp>
#include <kindling/engine/metric/metric_state.hpp>

namespace kindling {

class ProcessGroup;
/// What `compute()` throws when a metric has seen no samples, or only ignored ones.
class EmptyMetric : public Error {
 public:
  using Error::Error;
};

/// When an engine resets a metric.
enum class Window {
  epoch,
  run,
  /// The metric is reset before the first step after `Engine::metric` or a logger has read it. Local reads, such as
  /// Progress's, do not count.
  since_read,
};

/// What one update is given: the metric's inputs in the order declared, and the number of samples they stand for.
struct MetricInputs {
  c10::SmallVector<const Field*, 4> fields;
  int64_t samples;
  /// The output's `count()`.
  at::Tensor count{};

  const at::Tensor& operator[](size_t index) const { return fields[index]->as_tensor(); }
};

/// Changes a metric's inputs, given in their declared order, before they are counted. It replaces tensors, and must not
/// change them in place.
using MetricTransform = std::function<void(std::vector<at::Tensor>& inputs)>;

/// A metric's state as it was at one moment, on its way to the host.
class MetricSnapshot {
 public:
  /// Whether `Metric::compute` can take it without waiting.
  [[nodiscard]] bool ready() const;
  /// Whether the metric had seen nothing.
  [[nodiscard]] bool empty() const noexcept { return parts_.empty(); }

 private:
  friend class Metric;
  std::vector<Readback> parts_;
};

namespace detail {
/// Marks a transform of Kindling's own, in which nothing on the host can change.
struct FixedTransform {
  MetricTransform transform;
  void operator()(std::vector<at::Tensor>& inputs) const { transform(inputs); }
};
}  // namespace detail

/// A number, or a tensor of them, accumulated on the device of its inputs and read only by `compute()`.
///
/// A subclass declares its accumulators and overrides `accumulate` and `finish`. This class provides the rest.
class Metric : public detail::Replayable {
 public:
  Metric(Metric&&) noexcept = default;
  Metric& operator=(Metric&&) noexcept = default;
  ~Metric() override = default;

  void reset();

  /// Looks up its inputs by name, first in `output` and then in `batch`. It never reads a value from the device.
  void update(const Output& output, const Batch& batch = {});
  /// These take the inputs in their declared order.
  void update(const at::Tensor& value);
  void update(double value);
  void update(const at::Tensor& prediction, const at::Tensor& target);

  /// Computes the value, with one transfer per device, and caches it until the next update. Throws if nothing was seen.
  [[nodiscard]] Value compute();
  /// The value over all ranks. Every rank must call it.
  [[nodiscard]] Value compute(ProcessGroup& group);
  /// Starts the transfers and returns at once. Later updates do not change the snapshot.
  [[nodiscard]] MetricSnapshot snapshot() const;
  /// The value at the snapshot's moment.
  [[nodiscard]] Value compute(const MetricSnapshot& snapshot) const;

  /// Adds what another metric of the same kind has seen.
  void merge(const Metric& other);
  /// Adds what another metric of the same kind has seen, from that metric's saved state.
  void merge(const StateDict& saved);
  [[nodiscard]] StateDict save() const;
  void load(const StateDict& state);

  [[nodiscard]] bool empty() const noexcept;
  /// The metric's name in error messages.
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] const std::vector<std::string>& inputs() const noexcept { return inputs_; }
  /// Makes it read other fields than those it declared, such as {"logits", "label"}.
  void set_inputs(std::vector<std::string> inputs);
  void set_transform(MetricTransform transform) { transform_ = std::move(transform); }
  [[nodiscard]] const MetricTransform& transform() const noexcept { return transform_; }
  /// The window that an engine gives it unless told otherwise.
  [[nodiscard]] virtual Window window() const { return Window::epoch; }
  /// Whether higher or lower values are better, for the trainer's monitors.
  [[nodiscard]] virtual Goal goal() const { return Goal::minimize; }
  /// Whether an update can be replayed: by default, if it has inputs and none of its state is appended to.
  [[nodiscard]] virtual bool capturable() const;

 protected:
  Metric(std::string name, std::vector<std::string> inputs);

  /// Declares an accumulator. Call it from the constructor or from a member's initializer.
  Accumulator declare(std::string name, AccumulatorOptions options = {});
  /// Declares an int64 sum.
  Accumulator declare_count(std::string name) { return declare(std::move(name), {.dtype = at::kLong}); }

  /// Adds one batch to `state`, in place and without reading a value. Gradients are off.
  virtual void accumulate(MetricState& state, const MetricInputs& inputs) const = 0;
  /// Adds `other` to `state`, both on the host. By default each accumulator follows its declared rule.
  virtual void combine(MetricState& state, const MetricState& other) const { state.merge(other); }
  /// The value, from a copy of the state on the host.
  [[nodiscard]] virtual Value finish(const MetricState& state) const = 0;

  /// Another metric, whose accumulators are kept among this one's. That metric's own state is left alone.
  struct Part {
    std::shared_ptr<const Metric> metric;
    size_t first;

    void accumulate(MetricState& state, const MetricInputs& inputs) const;
    void combine(MetricState& state, const MetricState& other) const;
    [[nodiscard]] Value finish(const MetricState& state) const;
  };
  [[nodiscard]] Part include(std::shared_ptr<const Metric> metric);

  /// `total / count`, for `finish`. Throws if the count is 0.
  [[nodiscard]] double mean(const MetricState& state, Accumulator total, Accumulator count) const;

 private:
  /// For a metric whose accumulators have changed: converts the state that an earlier release saved to today's form.
  [[nodiscard]] virtual NamedTensors migrated(const NamedTensors& saved) const { return saved; }

  [[nodiscard]] std::optional<std::string> replay_obstacle() const final;
  void note_replay(const Counters& increase, c10::Device device) final;

  void update_from(const MetricInputs& inputs);
  void accumulate_transformed(MetricState& state, const MetricInputs& inputs) const;
  void update_in_order(std::initializer_list<Field> fields);
  MetricState& state_on(at::Device device);
  [[nodiscard]] std::optional<MetricState> combined(const std::vector<NamedTensors>& parts) const;
  [[nodiscard]] Value value_of(const std::vector<NamedTensors>& parts) const;
  [[nodiscard]] static std::vector<NamedTensors> receive(const MetricSnapshot& snapshot);
  void replace_state(const NamedTensors& tensors);

  std::string name_;
  std::vector<std::string> inputs_;
  MetricTransform transform_;
  std::shared_ptr<detail::Declarations> declarations_ = std::make_shared<detail::Declarations>();
  std::vector<MetricState> states_;
  /// State that was loaded or merged before any update. It moves to the device of the first one.
  std::optional<MetricState> unplaced_;
  std::optional<Value> value_;
};

/// A metric that is moved from an rvalue, or shared from a `shared_ptr`.
struct SharedMetric : std::shared_ptr<Metric> {
  template <std::derived_from<Metric> M>
  SharedMetric(M&& metric)
      : shared_ptr(std::make_shared<M>(std::forward<M>(metric))) {}  // NOLINT(bugprone-forwarding-reference-overload)
  template <std::derived_from<Metric> M>
  SharedMetric(std::shared_ptr<M> metric) : shared_ptr(std::move(metric)) {
    if (get() == nullptr) throw InputError("a metric is a null pointer");
  }
};

}  // namespace kindling
