#pragma once

#include <functional>
#include <memory>

#include <kindling/engine/base/batch.hpp>

namespace kindling::detail {

/// Makes the batches of one pass on a thread of its own, and uploads them on a stream of its own, ahead of their use.
class Feeder {
 public:
  /// `produce` is as `Source::next`. Up to `depth` batches are kept ready.
  Feeder(std::function<bool(Batch&)> produce, at::Device device, int64_t depth);
  Feeder(Feeder&&) noexcept;
  Feeder& operator=(Feeder&&) noexcept;
  /// Waits for the batch that is being made, and drops the rest.
  ~Feeder();

  /// The next batch, which the current stream waits for while the host goes on. Rethrows what `produce` threw for it.
  bool next(Batch& batch);

 private:
  class Pipeline;

  std::unique_ptr<Pipeline> pipeline_;
};

}  // namespace kindling::detail
