#pragma once

#include <optional>

#include <c10/core/impl/LocalDispatchKeySet.h>

#include <kindling/engine/update/update.hpp>

namespace kindling {

class ProcessGroup;

/// While it lives, each BatchNorm layer that this thread runs in training mode normalizes by the mean and the variance
/// of the whole batch, over all ranks. The model needs no change. On one rank it does nothing.
///
/// Put one around the forward pass of a step of your own; for `supervised_step` there is an option. Every rank must
/// have at least one sample of each batch. `update` must be the one that runs the backward pass.
class SyncBatchNorm {
 public:
  SyncBatchNorm(ProcessGroup& group, const Update& update);
  SyncBatchNorm(const SyncBatchNorm&) = delete;
  SyncBatchNorm& operator=(const SyncBatchNorm&) = delete;
  ~SyncBatchNorm();

 private:
  /// It is set unless there is one rank, or another of these is around this one.
  std::optional<c10::impl::IncludeDispatchKeyGuard> intercepts_;
};

}  // namespace kindling
