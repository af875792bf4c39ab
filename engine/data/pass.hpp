#pragma once

#include <functional>

#include <kindling/engine/batch.hpp>
#include <kindling/engine/data/dataset.hpp>
#include <kindling/engine/data/random.hpp>

namespace kindling {

/// Changes a whole batch, on its device, after it is gathered and decoded. It keeps the number of samples.
using Transform = std::function<void(Batch& batch, const Randomness& random)>;

namespace detail {

/// One pass of a Loader, which its batches share.
struct Pass {
  Dataset data;
  /// Row numbers, on the data's device.
  at::Tensor order;
  Transform transform{};
  /// Seeds the transform.
  uint64_t key = 0;
  /// Whether `data` is just the rows that `order` names, as for a batch that was gathered on the host and uploaded.
  bool is_gathered = false;
};

/// Whether a batch is no more than rows of resident data, so that a step can take over the gather.
inline bool is_plain_selection(const Rows& rows) {
  return rows.pass && !rows.pass->transform && !rows.pass->is_gathered;
}

inline at::Tensor indices(const Rows& rows) { return rows.pass->order.narrow(0, rows.begin, rows.count); }

/// Those rows of a column, not yet decoded.
inline at::Tensor gather(const Column& column, const Rows& rows) {
  // A copy in either case, since decoding and steps may work in place.
  return rows.pass->is_gathered ? column.values.clone() : column.gather(indices(rows));
}

}  // namespace detail
}  // namespace kindling
