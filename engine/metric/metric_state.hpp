#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <kindling/engine/base/named_tensors.hpp>

namespace kindling {

/// How two copies of an accumulator, from two devices, ranks or shards, become one.
enum class Merge { sum, min, max, append };

struct AccumulatorOptions {
  at::ScalarType dtype = at::kDouble;
  Merge merge = Merge::sum;
  /// Unset if it depends on the input, and is given by the first call of `MetricState::shaped`.
  std::optional<std::vector<int64_t>> shape = std::vector<int64_t>{};
};

/// Names one accumulator of a metric.
enum class Accumulator : size_t {};

namespace detail {
struct Declaration {
  std::string name;
  AccumulatorOptions options;
};
using Declarations = std::vector<Declaration>;
}  // namespace detail

/// A metric's accumulators on one device. A sum starts at 0, a minimum at the highest value of its type, and a maximum
/// at the lowest.
class MetricState {
 public:
  MetricState(std::shared_ptr<const detail::Declarations> declarations, at::Device device);

  /// The accumulator, to be changed in place. For one that merges by `append`, this is its rows so far, or an undefined
  /// tensor if there are none.
  [[nodiscard]] const at::Tensor& operator[](Accumulator which) const;
  /// The accumulator, created with this shape if it has none yet. Throws if it has another.
  const at::Tensor& shaped(Accumulator which, at::IntArrayRef shape);

  /// Adds `scale * value`, in the accumulator's precision.
  void add(Accumulator which, const at::Tensor& value, double scale = 1);
  void add(Accumulator which, double value);
  void add(Accumulator which, int64_t value);
  /// Keeps a copy of `rows`, for an accumulator that merges by `append`.
  void append(Accumulator which, const at::Tensor& rows);

  /// The value of a 0-dim accumulator. Only for `finish` and `merge`, whose state is on the host.
  [[nodiscard]] double number(Accumulator which) const;
  [[nodiscard]] at::Device device() const noexcept { return device_; }

 private:
  friend class Metric;

  MetricState(std::shared_ptr<const detail::Declarations> declarations, const MetricState& whole, size_t first);

  /// Calls `work` with the accumulators from `first` on, presented as the state of a metric with those declarations.
  void with_part(const std::shared_ptr<const detail::Declarations>& declarations, size_t first,
                 const std::function<void(MetricState&)>& work) const;
  [[nodiscard]] const detail::Declaration& declaration(Accumulator which) const;
  [[nodiscard]] const at::Tensor& sum(Accumulator which) const;
  [[nodiscard]] NamedTensors tensors() const;
  [[nodiscard]] MetricState copy() const;
  void assign(const NamedTensors& source);
  void merge(const MetricState& other);
  void reset();

  struct Storage {
    at::Tensor tensor;
    std::vector<at::Tensor> appended;
  };

  std::shared_ptr<const detail::Declarations> declarations_;
  at::Device device_;
  mutable std::vector<Storage> storage_;
  bool used_ = false;
};

}  // namespace kindling
