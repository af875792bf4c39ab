#pragma once

#include <optional>
#include <string>

#include <kindling/engine/base/batch.hpp>
#include <kindling/engine/data/pass.hpp>

namespace kindling::detail {

/// A batch at fixed addresses, as a graph needs it. For a resident loader's batch that is only the row numbers, so that
/// the gather becomes part of the graph.
class StaticBatch {
 public:
  /// The one device that all of a batch is on. Nothing if there is none, or it has more than tensors.
  static std::optional<at::Device> device_of(const Batch& batch);

  /// Takes the form of `batch`.
  explicit StaticBatch(const Batch& batch);

  /// Whether `batch` has that form: the same data set and size, or the same names, shapes and dtypes.
  [[nodiscard]] bool fits(const Batch& batch) const;
  /// Copies a batch that fits.
  void assign(const Batch& batch) const;
  /// A view that has gathered nothing yet.
  [[nodiscard]] const Batch& view() const noexcept { return batch_; }

 private:
  Batch batch_;
};

}  // namespace kindling::detail
