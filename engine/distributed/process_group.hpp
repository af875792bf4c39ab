#pragma once

#include <memory>
#include <string>
#include <vector>

#include <ATen/core/Tensor.h>

namespace kindling {

/// The processes that train one model together. This base is the group of one, whose collectives do nothing, so that
/// callers never branch. Every rank must make the same collective calls in the same order.
class ProcessGroup {
 public:
  virtual ~ProcessGroup() = default;

  [[nodiscard]] virtual int rank() const { return 0; }
  [[nodiscard]] virtual int size() const { return 1; }

  /// Replaces each tensor by its sum over the ranks.
  virtual void sum(at::TensorList /*tensors*/) {}
  /// Every rank's bytes, in the order of the ranks.
  [[nodiscard]] virtual std::vector<std::string> gather(const std::string& bytes) { return {bytes}; }
};

}  // namespace kindling
