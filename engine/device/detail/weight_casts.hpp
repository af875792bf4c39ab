#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include <ATen/core/Tensor.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

namespace kindling::detail {

/// Autocast narrows each weight with a kernel of its own, and widens its gradient with another. Within this scope, the
/// weights that followed each other in an earlier scope of this thread share one kernel each way. The bits are the
/// same.
class WeightCasts {
 public:
  WeightCasts(c10::DeviceType device, at::ScalarType narrow);
  WeightCasts(const WeightCasts&) = delete;
  WeightCasts& operator=(const WeightCasts&) = delete;
  ~WeightCasts();

 private:
  /// A weight that this scope has met, and until it is asked for, the copy that was made along with another's.
  struct Ready {
    at::Tensor weight;
    int64_t version = 0;
    int64_t uses = 0;
    at::Tensor copy{};
  };

  static at::Tensor intercept(const at::Tensor& tensor, at::ScalarType dtype, bool non_blocking, bool copy,
                              std::optional<at::MemoryFormat> format);
  [[nodiscard]] bool takes(const at::Tensor& tensor) const;
  /// Undefined if the weight is to be cast alone.
  [[nodiscard]] at::Tensor narrowed(const at::Tensor& weight);
  void cast_group_of(const at::Tensor& first);

  c10::DeviceType device_;
  at::ScalarType narrow_;
  WeightCasts* outer_ = nullptr;
  std::optional<c10::impl::IncludeDispatchKeyGuard> intercepts_;
  std::unordered_map<const c10::TensorImpl*, Ready> ready_;
  /// Those that were cast alone, in their order.
  std::vector<at::Tensor> singles_;
};

}  // namespace kindling::detail
