#pragma once

#include <memory>
#include <optional>

#include <kindling/engine/base/batch.hpp>
#include <kindling/engine/data/pass.hpp>

namespace kindling::detail {

/// A batch at fixed addresses, as a replay needs it. For a resident loader's batch that is only the row numbers, so
/// that the gather, the decoding and a replayable transform become part of the recording.
class StaticBatch {
 public:
  /// The one device that all of a batch is on. Nothing if there is none, or it has more than tensors.
  static std::optional<at::Device> device_of(const Batch& batch);
  /// Whether the loader's transform would be part of the recording.
  static bool includes_transform(const Batch& batch);

  /// Takes the form of `batch`.
  explicit StaticBatch(const Batch& batch);

  /// Whether `batch` has that form: the same data set, transform and size, or the same names, shapes and dtypes.
  [[nodiscard]] bool fits(const Batch& batch) const;
  /// Copies a batch that fits.
  void assign(const Batch& batch);
  /// A view for one run of the step's code. It has gathered nothing yet.
  [[nodiscard]] Batch view() const;

 private:
  /// Null unless the batch came from a Loader.
  std::shared_ptr<Pass> pass_;
  bool gathers_ = false;
  Batch batch_;
};

}  // namespace kindling::detail
