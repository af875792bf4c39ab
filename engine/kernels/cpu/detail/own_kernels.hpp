#pragma once

#include <c10/core/impl/LocalDispatchKeySet.h>

namespace kindling::detail {

/// Within its scope, the table of Kindling's own kernels takes over operators on this thread, or else does not.
class OwnKernels {
 public:
  /// LibTorch keeps this key for a library outside its tree, and has no kernel for it. It comes before autocast and
  /// autograd, and a backward pass inherits it.
  static constexpr c10::DispatchKey key = c10::DispatchKey::DeferredInit;

  explicit OwnKernels(bool on) : were_on_(are_on()) { turn(on); }
  OwnKernels(const OwnKernels&) = delete;
  OwnKernels& operator=(const OwnKernels&) = delete;
  ~OwnKernels() { turn(were_on_); }

  [[nodiscard]] static bool are_on() { return c10::impl::tls_is_dispatch_key_included(key); }
  /// Until the innermost scope ends.
  static void turn(bool on);

 private:
  bool were_on_;
};

}  // namespace kindling::detail
