#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <kindling/engine/base/batch.hpp>
#include <kindling/engine/data/dataset.hpp>
#include <kindling/engine/data/random.hpp>

namespace kindling {

/// Changes a whole batch, on its device, after it is gathered and decoded. It keeps the number of samples.
using Transform = std::function<void(Batch& batch, const Randomness& random)>;

namespace detail {

/// A transform that may be part of a replayed step. Its copies share the function, which tells it from others.
struct ReplayableTransform {
  std::shared_ptr<const Transform> function;

  void operator()(Batch& batch, const Randomness& random) const { (*function)(batch, random); }
};

/// One pass of a Loader, which its batches share.
struct Pass final : RowSource {
  Pass(Dataset all, at::Tensor row_order) : data(std::move(all)), order(std::move(row_order)) {}

  [[nodiscard]] size_t field_count() const override { return data.column_count(); }
  [[nodiscard]] bool is_indivisible() const override { return transform != nullptr; }
  [[nodiscard]] at::Tensor gather_field(const Rows& rows, std::string_view name) const override;
  void gather_rest(const Rows& rows, c10::SmallVector<Field, 4>& into) const override;
  [[nodiscard]] at::Tensor row_numbers(const Rows& rows) const override {
    return order.narrow(0, rows.begin, rows.count);
  }

  Dataset data;
  /// Row numbers, on the data's device.
  at::Tensor order;
  Transform transform;
  /// Seeds the transform.
  uint64_t key = 0;
  /// For a replay, which would freeze a number: the key as one int64 on the data's device.
  at::Tensor key_tensor;
  /// Whether `data` is just the rows that `order` names, as for a batch that was gathered on the host and uploaded.
  bool is_gathered = false;
};

/// Null unless the batch came from a Loader.
inline const Pass* pass_of(const Batch& batch) { return dynamic_cast<const Pass*>(batch.rows().source.get()); }

/// The batch's pass if the batch is no more than rows of resident data, so that a step can take over the gather.
inline const Pass* plain_pass_of(const Batch& batch) {
  const Pass* pass = pass_of(batch);
  return pass != nullptr && !pass->transform && !pass->is_gathered ? pass : nullptr;
}

}  // namespace detail
}  // namespace kindling

namespace kindling::augment {

/// Applies the transforms in order. Null transforms are skipped, and the result is null if none remains.
[[nodiscard]] Transform compose(std::vector<Transform> transforms);

/// Lets a transform of your own be part of a replayed step, as the bundled ones are. Its C++ code then does not run for
/// each batch, so it must do the same tensor work every time, and draw its random numbers from the `Randomness`.
[[nodiscard]] Transform replayable(Transform transform);

}  // namespace kindling::augment
